//! Memory budgets.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// The memory that a command may use, and the directory to which it spills.
#[derive(Clone)]
pub struct Budget {
    pub bytes: usize,
    pub spill_directory: PathBuf,
}

impl Budget {
    pub fn scale(&self, fraction: f64) -> Self {
        Self { bytes: (fraction * self.bytes as f64) as usize, ..self.clone() }
    }
}

/// An operation exceeds its budget. The caller may fall back to one that spills.
#[derive(Debug)]
pub struct OutOfMemory;

impl std::fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the in-memory method exceeds --memory")
    }
}

impl std::error::Error for OutOfMemory {}

/// Reads a size such as `512M` or `1.5GB`. Units are powers of 1024.
pub fn parse_size(text: &str) -> Result<usize> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        unit => bail!("unknown unit {unit:?}; use K, M, G or T"),
    };
    let number: f64 = number.trim().parse().context("expected a size such as 512M or 2G")?;
    let bytes = number * (1u64 << shift) as f64;
    ensure!(bytes.is_finite() && bytes >= 1024.0, "expected at least 1K, as in 512M or 2G");
    Ok(bytes as usize)
}

/// A size as `--memory` takes it, such as `1.5G`.
pub fn format_size(bytes: usize) -> String {
    bytesize::ByteSize(bytes as u64).display().iec_short().to_string()
}

/// Three quarters of the machine's memory, or of this process's cgroup limit if that is lower.
pub fn get_default_budget() -> usize {
    // SAFETY: sysconf only reads system constants.
    let physical =
        unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
    read_cgroup_limits().into_iter().fold(physical as usize, usize::min) / 4 * 3
}

/// Makes the allocator retain freed memory. Solvers free and allocate vectors of many megabytes in
/// every pass, and the page faults cost more than the arithmetic.
pub fn reuse_large_allocations() {
    // SAFETY: mallopt only sets the allocator's parameters.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        libc::mallopt(libc::M_TOP_PAD, 16 << 20);
    }
}

/// Maps the pages of the unused capacity in one system call, which is faster than a fault for each.
pub fn prefault_capacity<T>(vector: &mut Vec<T>) {
    let std::ops::Range { start, end } = vector.spare_capacity_mut().as_mut_ptr_range();
    let start = start.map_addr(|address| address.next_multiple_of(4096));
    // SAFETY: the pages belong to `vector`, and keep their contents. An older kernel refuses.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::madvise(
            start.cast(),
            end.addr().saturating_sub(start.addr()),
            libc::MADV_POPULATE_WRITE,
        );
    }
    let _ = (start, end);
}

/// Returns freed memory to the system.
pub fn release_freed_memory() {
    // SAFETY: the allocator releases only unused pages.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The limits of this process's cgroup and its ancestors, in versions 1 and 2.
fn read_cgroup_limits() -> Vec<usize> {
    let mut limits = Vec::new();
    for line in read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let read = |group: &Path| read_to_string(format!("{root}{}/{file}", group.display())).ok();
        let texts = Path::new(group).ancestors().filter_map(read);
        limits.extend(texts.filter_map(|text| text.trim().parse::<usize>().ok()));
    }
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_parsed_in_powers_of_1024() {
        for (text, bytes) in
            [("2G", 2 << 30), ("1.5 gb", 3 << 29), ("64MiB", 64 << 20), ("4096", 4096)]
        {
            assert_eq!(parse_size(text).unwrap(), bytes);
        }
        for text in ["", "G", "-1G", "2", "3X", "inf"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
