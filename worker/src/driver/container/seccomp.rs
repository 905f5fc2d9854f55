//! The system calls that a container may make.
//!
//! One that is not named here fails with `ENOSYS`, so that a library falls back from a call that is
//! newer than this list. That includes `clone3`, whose flags a filter cannot see, `io_uring` and the
//! kernel's keyrings.

use drover_config::Capabilities;
use nix::libc;
use serde_json::{Value, json};

/// Those that touch only the caller's own namespaces, or that the kernel guards well.
const ORDINARY: &str = include_str!("syscalls.txt");

/// Each row's calls fail with `EPERM` unless the container has one of its capabilities.
const GUARDED: [(&str, &str); 12] = [
    (
        "sys_admin",
        "fanotify_init fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_tree
         pivot_root quotactl quotactl_fd setdomainname sethostname setns umount umount2 unshare",
    ),
    ("sys_admin bpf", "bpf"),
    ("sys_admin perfmon", "perf_event_open"),
    ("sys_admin syslog", "syslog"),
    ("dac_read_search", "open_by_handle_at"),
    ("sys_boot", "reboot"),
    ("sys_module", "delete_module finit_module init_module"),
    ("sys_nice", "get_mempolicy mbind set_mempolicy set_mempolicy_home_node"),
    ("sys_pacct", "acct"),
    ("sys_ptrace", "kcmp pidfd_getfd process_madvise"),
    ("sys_rawio", "ioperm iopl"),
    ("sys_time", "clock_settime clock_settime64 settimeofday stime"),
];

const NAMESPACE_FLAGS: i32 = libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWUTS;
/// Linux and its 32-bit form, with or without an old version number, and the question which it is.
const PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];

pub fn profile(capabilities: Capabilities) -> Value {
    let has_any =
        |names: &str| capabilities.names().any(|it| names.split(' ').any(|name| name == it));
    let allow = |names: &str, args: Value| {
        let names = Vec::from_iter(names.split_whitespace());
        json!({"names": names, "action": "SCMP_ACT_ALLOW", "args": args})
    };
    let first_is = |op: &str, value: i64| json!([{"index": 0, "op": op, "value": value}]);
    let mut rules = vec![allow(ORDINARY, json!([]))];
    for (needed, names) in GUARDED {
        let mut rule = allow(names, json!([]));
        if !has_any(needed) {
            (rule["action"], rule["errnoRet"]) = ("SCMP_ACT_ERRNO".into(), libc::EPERM.into());
        }
        rules.push(rule);
    }
    rules.push(if has_any("sys_admin") {
        allow("clone clone3", json!([]))
    } else {
        allow("clone", first_is("SCMP_CMP_MASKED_EQ", NAMESPACE_FLAGS.into()))
    });
    rules.extend(PERSONALITIES.map(|it| allow("personality", first_is("SCMP_CMP_EQ", it.into()))));
    // No namespace holds a socket to the hypervisor. Comparing by order also keeps out a family
    // that is disguised by its upper bits.
    rules.push(allow("socket", first_is("SCMP_CMP_LT", libc::AF_VSOCK.into())));
    rules.push(allow("socket", first_is("SCMP_CMP_EQ", libc::AF_XDP.into())));
    let architectures: &[&str] = match std::env::consts::ARCH {
        "x86_64" => &["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"],
        "aarch64" => &["SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"],
        _ => &[],
    };
    json!({
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": libc::ENOSYS,
        "architectures": architectures,
        "syscalls": rules,
    })
}
