//! What gpulogd says in the footer of the Parquet that it writes.

/// How the footer's `created_by` starts.
pub const WRITER: &str = "gpulogd version";
pub const FORMAT_KEY: &str = "gpulogd.log_format";
/// The CRC-32 of each column's bytes in each row group, in the file's order. The parquet crate
/// cannot write the format's own checksums.
pub const CHECKSUMS_KEY: &str = "gpulogd.crc32";

const DIGITS: usize = 8;

pub fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub fn push_checksum(checksums: &mut String, bytes: &[u8]) {
    *checksums += &format!("{:0DIGITS$x}", checksum(bytes));
}

pub fn checksum_at(checksums: &str, position: usize) -> Option<u32> {
    u32::from_str_radix(checksums.get(position * DIGITS..(position + 1) * DIGITS)?, 16).ok()
}
