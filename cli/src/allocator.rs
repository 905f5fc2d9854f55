//! jemalloc, for RocksDB too. glibc's allocator is slower, and keeps what a burst has used.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Threads hand their work on, so more arenas would only hold more free memory.
// SAFETY: jemalloc reads this symbol as a pointer to a C string, and defines it only weakly.
#[allow(unsafe_code)]
#[unsafe(export_name = "malloc_conf")]
static SETTINGS: &[u8; 53] = b"narenas:2,dirty_decay_ms:1000,background_thread:true\0";
