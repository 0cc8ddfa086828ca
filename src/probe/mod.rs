//! Where readings come from: the driver, `/proc` and the kernel log.
