//! The client of a redis server that the runner has started.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, fs, process};

use anyhow::{Context, Result};

/// A thread that waits for the server, sends it requests, and then shuts it down.
pub struct Client {
    /// Where the server is to listen.
    pub socket: PathBuf,
    /// Dropped when the server has ended, so that the thread stops waiting for it.
    server_may_come: Sender<()>,
    thread: JoinHandle<io::Result<Vec<u8>>>,
}

impl Client {
    /// It will send `requests` so many times, without waiting for replies.
    pub fn start(requests: Vec<u8>, passes: usize) -> Self {
        // Relaxed: it only numbers the sockets.
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("compare-{}-{}.sock", process::id(), STARTED.fetch_add(1, Relaxed));
        let socket = env::temp_dir().join(name);
        let ((server_may_come, waiting), path) = (mpsc::channel(), socket.clone());
        let thread = thread::spawn(move || {
            let replies = converse(connect(&path, &waiting)?, &requests, passes);
            // On a connection of its own, since a server that shuts down drops unsent replies.
            UnixStream::connect(&path)?.write_all(b"SHUTDOWN NOSAVE\r\n")?;
            replies
        });
        Self { socket, server_may_come, thread }
    }

    /// All that the server replied. The server has ended.
    pub fn replies(self) -> Result<Vec<u8>> {
        drop(self.server_may_come);
        let replies = self.thread.join().expect("the client does not panic");
        // Only a server that was killed leaves it behind.
        _ = fs::remove_file(&self.socket);
        replies.context("cannot talk to redis")
    }
}

fn connect(socket: &Path, waiting: &Receiver<()>) -> io::Result<UnixStream> {
    loop {
        let stream = UnixStream::connect(socket);
        let pause = || waiting.recv_timeout(Duration::from_millis(1));
        if stream.is_ok() || pause() == Err(RecvTimeoutError::Disconnected) {
            return stream;
        }
    }
}

fn converse(stream: UnixStream, requests: &[u8], passes: usize) -> io::Result<Vec<u8>> {
    thread::scope(|scope| {
        let sender = scope.spawn(|| {
            (0..passes).try_for_each(|_| (&stream).write_all(requests))?;
            (&stream).write_all(b"QUIT\r\n")
        });
        let mut replies = Vec::new();
        (&stream).read_to_end(&mut replies)?;
        sender.join().expect("the client does not panic")?;
        Ok(replies)
    })
}
