//! Gives a new file the access rights of the file that it replaces, so that no one gains access
//! that the old file or folder denied.

use std::fs::{self, File, Metadata, Permissions};
use std::path::Path;

/// Gives `new` the owner, the permissions and the extended attributes of what is at `old`, as far
/// as this user and the file system may set them.
pub(in crate::files) fn inherit_access(old: &Path, new: &File) {
    let Ok(metadata) = fs::metadata(old) else { return };
    #[cfg(target_os = "linux")]
    inherit_extended_attributes(old, new);
    let _ = new.set_permissions(inherit_owner(&metadata, new));
}

/// Gives `new` the old owner and group as far as possible, and returns the permissions that are
/// safe with the group that `new` then has.
#[cfg(unix)]
fn inherit_owner(old: &Metadata, new: &File) -> Permissions {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let _ = fchown(new, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(new, None, Some(old.gid())));
    if new.metadata().is_ok_and(|now: Metadata| now.gid() == old.gid()) {
        return old.permissions();
    }
    // The new file belongs to another group. So it keeps a group's bit only if the old file gave that to all.
    Permissions::from_mode(old.mode() & (!0o070 | old.mode() << 3))
}

#[cfg(not(unix))]
fn inherit_owner(old: &Metadata, _: &File) -> Permissions {
    old.permissions()
}

/// Copies the access control lists, and the attributes that users have set.
#[cfg(target_os = "linux")]
fn inherit_extended_attributes(old: &Path, new: &File) {
    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};

    /// The longest value, and the longest list of names, that Linux allows.
    const MOST_BYTES: usize = 64 << 10;
    let [mut names, mut value]: [Vec<u8>; 2] = [vec![0; MOST_BYTES], vec![0; MOST_BYTES]];
    let Ok(len) = listxattr(old, &mut names[..]) else { return };
    // The new file may have inherited from its folder an access list that the old file did not
    // have.
    let _ = fremovexattr(new, "system.posix_acl_access");
    for name in names[..len].split(|&byte: &u8| byte == 0) {
        if (name.starts_with(b"user.") || name.starts_with(b"system."))
            && let Ok(len) = getxattr(old, name, &mut value[..])
        {
            let _ = fsetxattr(new, name, &value[..len], XattrFlags::empty());
        }
    }
}

/// Lets only the users who may read the file at `old` enter the folder `new`. The files that are
/// made in that folder have the usual permissions, which may be wider.
#[cfg(feature = "zarr")]
#[cfg_attr(not(unix), allow(unused_variables))]
pub(in crate::files) fn admit_only_readers(old: &Path, new: &File) {
    #[cfg(unix)]
    if let (Ok(file), Ok(folder)) = (fs::metadata(old), new.metadata()) {
        use std::os::unix::fs::PermissionsExt;

        let may_not_read: u32 = !file.permissions().mode() & 0o044;
        let may_not_enter: u32 = may_not_read >> 2;
        let _ = new
            .set_permissions(Permissions::from_mode(folder.permissions().mode() & !may_not_enter));
    }
}
