//! `gpulogd report`, on logs that the tests write.

mod accounts;
mod bill;
mod boxed_table;
mod coverage;
mod damage;
mod doubtful_logs;
mod exports_among_logs;
mod figures;
mod files;
mod filters;
mod large_file;
mod missing_logs;
mod one_total;
mod other_tools;
mod output;
mod own_headers;
mod properties;
mod ranges;
mod resaved;
mod scratch;
mod shell_loops;
mod sweeps;
mod totals;
mod unnamed_gpus;
mod which_table;
