//! The output appears whole or not at all.

use crate::support::Folder;
use ndstream::ndarray::array;

#[test]
fn it_may_name_an_input() {
    let folder = Folder::new();
    folder.save("a.npy", &array![1, 2]);
    folder.save("b.npy", &array![10, 20]);
    folder.run("add a.npy b.npy -o b.npy --iter 2");
    folder.assert_holds("b.npy", &array![21, 42]);
    folder.run("add a.npy a.npy -o a.npy --iter 2");
    folder.run("process a.npy -o a.npy");
    folder.assert_holds("a.npy", &array![7, 13]);
    assert_eq!(folder.contents().len(), 2);
}

#[cfg(unix)]
mod unix {
    use super::*;
    use crate::support::{program, random};
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::Command;

    #[test]
    fn a_new_file_follows_the_umask_and_an_old_one_keeps_its_permissions() {
        let folder = Folder::new();
        let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
        folder.save("x.npy", &array![1]);
        folder.run("process x.npy -o y.npy");
        assert_eq!(mode("y.npy"), mode("x.npy"));

        fs::set_permissions(folder.path("y.npy"), Permissions::from_mode(0o640)).unwrap();
        folder.run("process x.npy -o y.npy");
        assert_eq!(mode("y.npy"), 0o640);
    }

    #[test]
    fn it_is_written_through_links_even_to_a_new_file() {
        let folder = Folder::new();
        folder.save("x.npy", &array![1]);
        fs::create_dir(folder.path("sub")).unwrap();
        symlink("sub/link.npy", folder.path("y.npy")).unwrap();
        symlink("real.npy", folder.path("sub/link.npy")).unwrap();
        folder.run("process x.npy -o y.npy");
        folder.run("process y.npy -o y.npy");
        folder.assert_holds("sub/real.npy", &array![7]);
        assert!(folder.path("y.npy").is_symlink() && folder.path("sub/link.npy").is_symlink());
    }

    #[test]
    fn a_pipe_is_neither_awaited_nor_replaced() {
        let (folder, elsewhere) = (Folder::new(), Folder::new());
        let pipe = elsewhere.path("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        folder.save("x.npy", &array![1]);
        folder.refuses_command(folder.command("process x.npy -o").arg(&pipe), &["is a pipe"]);
        folder.refuses_command(folder.command("process -o y.npy").arg(&pipe), &["is a pipe"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_link_to_stdout_is_refused() {
        let (folder, elsewhere) = (Folder::new(), Folder::new());
        folder.save("x.npy", &array![1]);
        folder.write("log", "precious");
        symlink("/proc/self/fd/1", elsewhere.path("out")).unwrap();
        let log = fs::File::options().append(true).open(folder.path("log")).unwrap();
        let mut command = folder.command("process x.npy -o");
        folder.refuses_command(command.arg(elsewhere.path("out")).stdout(log), &["open stream"]);
    }

    /// A limit on the size of files stands in for a full disk, which only root could set up.
    #[test]
    fn no_room_is_an_error() {
        let folder = Folder::new();
        folder.save("x.npy", &random::<f64>(&[100_000]));
        folder.save("y.npy", &random::<u8>(&[9]));
        for line in ["process x.npy", "add x.npy x.npy"] {
            let script =
                format!("trap '' XFSZ; ulimit -f 100; exec \"$0\" {line} -o y.npy --device cpu");
            let mut shell = Command::new("sh");
            shell.current_dir(folder.path("")).args(["-c", &script]).arg(program());
            folder.refuses_command(&mut shell, &["y.npy: cannot write it"]);
        }
    }

    #[cfg(feature = "zarr")]
    #[test]
    fn a_signal_leaves_no_draft_of_a_zarr_array() {
        use std::os::unix::process::ExitStatusExt;

        let folder = Folder::new();
        folder.save("x.npy", &random::<f32>(&[2_000_000]));
        folder.run("eval arange(3) -o y.zarr");
        let before = folder.contents();
        let has_chunks = |(path, _): &(std::path::PathBuf, _)| {
            !path.ends_with("y.zarr") && path.join("array/c").exists()
        };
        for signal in [libc::SIGINT, libc::SIGTERM] {
            let mut command =
                folder.command("add x.npy x.npy -o y.zarr --iter 4000000000 --device cpu");
            // A test that runs in the background would hand down that SIGINT is ignored.
            // SAFETY: `signal` is safe to call between `fork` and `exec`.
            unsafe {
                std::os::unix::process::CommandExt::pre_exec(&mut command, move || {
                    libc::signal(signal, libc::SIG_DFL);
                    Ok(())
                })
            };
            let mut child = command.spawn().unwrap();
            while !folder.contents().iter().any(has_chunks) {
                assert!(child.try_wait().unwrap().is_none(), "the command has failed");
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            // SAFETY: it takes only numbers, and the child's is ours until we have waited for it.
            assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
            assert_eq!(child.wait().unwrap().signal(), Some(signal));
            assert!(folder.contents() == before);
        }
        assert_eq!(folder.run("eval y y=y.zarr"), "[0, 1, 2]\n");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_killed_run_leaves_the_folder_as_it_was() {
        use std::time::{Duration, Instant};

        let folder = Folder::new();
        folder.save("x.npy", &random::<f32>(&[100_000]));
        folder.save("y.npy", &random::<u8>(&[9]));
        let before = folder.contents();
        let endless = "add x.npy x.npy -o y.npy --iter 4000000000 --device cpu";
        let mut child = folder.command(endless).spawn().unwrap();

        let (files, deadline) = (format!("/proc/{}/fd", child.id()), Duration::from_secs(60));
        let (start, path) = (Instant::now(), folder.path("").canonicalize().unwrap());
        let is_output = |file: fs::DirEntry| {
            let target = fs::read_link(file.path()).unwrap_or_default();
            target.starts_with(&path) && !target.ends_with("x.npy") && !target.ends_with("y.npy")
        };
        let mut writing = false;
        while !writing && start.elapsed() < deadline {
            std::thread::sleep(Duration::from_millis(10));
            writing = fs::read_dir(&files).unwrap().flatten().any(is_output);
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(writing, "the command never opened its output");
        assert!(folder.contents() == before);
    }
}
