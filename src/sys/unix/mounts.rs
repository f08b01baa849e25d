//! What the mount table says of file locks.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// File systems that span nodes, and the options that keep `flock` within one.
const LOCAL_LOCKS: [(&[&str], &[&str]); 4] = [
    (&["nfs", "nfs4"], &["nolock", "local_lock=flock", "local_lock=all"]),
    (&["lustre"], &["localflock"]),
    (&["cifs", "smb3"], &["nobrl"]),
    (&["gfs2", "ocfs2"], &["localflocks"]),
];

/// The mount that holds `path`, or would once it is made, in words, if its options show that every
/// node can be granted the same lock.
pub fn mount_with_local_locks(path: &Path) -> Option<String> {
    let device = path.ancestors().find_map(|path| path.metadata().ok())?.dev() as rustix::fs::Dev;
    let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    let table = std::fs::read("/proc/self/mountinfo").ok()?;
    String::from_utf8_lossy(&table).lines().find_map(|line| local_locks(line, &device))
}

/// A line is `ID PARENT DEVICE ROOT POINT OPTIONS TAG* - TYPE SOURCE OPTIONS`.
fn local_locks(line: &str, device: &str) -> Option<String> {
    let (mount, file_system) = line.split_once(" - ")?;
    if mount.split(' ').nth(2) != Some(device) {
        return None;
    }
    let kind = file_system.split(' ').next()?;
    let options = file_system.rsplit(' ').next()?;
    let (_, local) = LOCAL_LOCKS.iter().find(|(kinds, _)| kinds.contains(&kind))?;
    let option = options.split(',').find(|option| local.contains(option))?;
    Some(format!("{kind} mounted with `{option}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_option_of_this_mount_that_keeps_flock_on_one_node_counts() {
        let judge =
            |device, rest| local_locks(&format!("9 1 {device} / /m rw shared:3 - {rest}"), "0:50");
        for (rest, expected) in [
            ("nfs h:/e rw,vers=3,nolock,local_lock=all", Some("nfs mounted with `nolock`")),
            ("nfs4 h:/e rw,local_lock=flock", Some("nfs4 mounted with `local_lock=flock`")),
            ("lustre h@tcp:/f rw,localflock", Some("lustre mounted with `localflock`")),
            ("cifs //h/a\\040b rw,nobrl", Some("cifs mounted with `nobrl`")),
            ("nfs4 h:/nolock rw,local_lock=none", None),
            ("nfs h:/e rw,local_lock=posix", None),
            ("lustre h@tcp:/f rw,flock", None),
            ("ext4 /dev/a rw,nolock", None),
        ] {
            assert_eq!(judge("0:50", rest).as_deref(), expected, "{rest}");
            assert_eq!(judge("0:5", rest), None);
        }
    }
}
