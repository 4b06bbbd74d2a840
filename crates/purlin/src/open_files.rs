//! The limit on open files, which starts at 256 on macOS and often at 1024 on Linux.

/// Enough for thousands of hosts; and what macOS allows, where it refuses that.
const WANTED: [libc::rlim_t; 2] = [65_536, 10_240];

/// Each provider and each host takes several. After a failure, whatever finds no room says so.
pub(crate) fn raise_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`.
    if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } != 0 {
        return;
    }
    for wanted in WANTED {
        let raised = libc::rlimit { rlim_cur: wanted.min(limit.rlim_max), ..limit };
        let is_enough = limit.rlim_cur >= raised.rlim_cur;
        // SAFETY: as above.
        if is_enough || unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0 {
            return;
        }
    }
}
