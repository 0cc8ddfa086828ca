/*
 * Puts the code that the recorder runs at every poll side by side.
 *
 * The kernel maps a file in blocks of 64 KiB or more. Spread among the other commands' code, these
 * functions would keep most of the binary in memory. A pattern that matches nothing does no harm.
 * The names are in Rust's legacy mangling: each part of a path follows its length, or is joined by two dots.
 */
SECTIONS {
  .text.recorder : {
    /* Reading. */
    *(.text.*5probe5child* .text.*5probe4nvml* .text.*probe..nvml..* .text.*12nvml_wrapper* .text.*nvml_wrapper..*
      .text.*5probe4wire* .text.*5probe4link* .text.*postcard* .text.*serde_core2de* .text.*serde_core3ser*
      .text.*5probe7monitor* .text.*5probe10supervisor* .text.*5probe6roster* .text.*5probe5clock*
      .text.*5probe4host* .text.*5probe4kmsg* .text.*5probe12reservations* .text.*5probe12unused_pages*
      .text.*decode_without_bom_handling17* .text.*5probe14driver_version* .text.*gpulogd..probe..*)

    /* Folding. */
    *(.text.*3cmd6record* .text.*cmd..record..* .text.*3cmd7logbook* .text.*3cmd9poll_loop* .text.*3cmd7signals*
      .text.*8analysis4step* .text.*analysis..step..* .text.*8analysis6shares* .text.*8analysis8activity*
      .text.*8analysis8interval* .text.*analysis..interval..* .text.*8analysis7journal* .text.*analysis..journal..*
      .text.*8analysis6health* .text.*8analysis7cadence* .text.*8analysis5ticks* .text.*8analysis4mean*
      .text.*8analysis14running_totals*)

    /* Writing, and what all of these pass on. */
    *(.text.*5store5write* .text.*5store4lock* .text.*3csv6writer* .text.*3csv11byte_record*
      .text.*itoa* .text.*zmij* .text.*serde_json3ser* .text.*serde_json..ser..*
      .text.*gpulogd5model* .text.*gpulogd..model..* .text.*store..write..*)

    /* Waiting, and telling the time. */
    *(.text._ZN5tokio7runtime* .text._ZN5tokio2io* .text._ZN5tokio3net* .text._ZN5tokio4sync* .text._ZN5tokio4task*
      .text._ZN5tokio4util* .text.*LT$tokio..* .text._ZN3mio* .text.*LT$mio..* .text.*signal_hook*
      .text._ZN3nix* .text.*rustix* .text.*foldhash* .text.*ceil* .text.*round*
      .text._ZN6chrono* .text.*LT$chrono..*)

    /* The standard library. */
    *(.text.*__rust_alloc* .text.*__rust_dealloc* .text.*__rust_realloc* .text.*__rust_no_alloc* .text.*__rdl_*
      .text.*3std2fs* .text.*3std2io* .text.*3std2os* .text.*3std3net* .text.*5alloc5boxed* .text.*5c_str* .text.*3std3sys* .text.*3std4path* .text.*3std4sync*
      .text.*3std4time* .text.*3std6thread5local* .text.*4core3ffi* .text.*4core3fmt* .text.*4core3str*
      .text.*4core4time* .text.*4core5slice6memchr* .text.*4core3ops8function* .text.*core..pin..*
      .text.*5alloc3ffi* .text.*5alloc3fmt* .text.*5alloc3str* .text.*5alloc4sync* .text.*5alloc6string* .text.*5alloc7raw_vec*
      .text.*9from_elem* .text.*vec..Vec*5clone17* .text.*SpecFromIterNested* .text.*$RF$T$u20$as*Display*
      .text.*drop_in_place$LT$std..io..* .text.*drop_in_place*std..fs..*
      .text.*drop_in_place*core..task..* .text.*drop_in_place*tokio..*
      .text.*insertion_sort* .text.*8Iterator4fold* .text.*8Iterator8try_fold* .text.*8Iterator12try_for_each*
      .text.*core..slice..iter..*3any* .text.*iter..adapters..*Iterator$GT$4next*
      .text.*5btree3map* .text.*btree..map..Iter* .text.*5btree6remove* .text.*bulk_steal*
      .text.*9hashbrown3map* .text.*9hashbrown3raw*)
  }
} INSERT BEFORE .text;
