//! A running probe process, and the socket to it.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde::Serialize;
use tokio::net::unix::pipe;

use super::call_board::{CallBoard, OpenCall};
use super::child;
use super::wire::{self, Inbox, Reply, Setup};

pub struct Link {
    socket: UnixStream,
    /// The same socket. Tokio's own type would also wake up each time that it becomes writable.
    incoming: pipe::Receiver,
    inbox: Inbox,
    process: Child,
    board: Option<CallBoard>,
}

impl Link {
    pub fn spawn(setup: &Setup) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        (&ours).write_all(&wire::encode(setup, 256)?)?;
        ours.set_nonblocking(true)?;
        let incoming = pipe::Receiver::from_owned_fd_unchecked(ours.try_clone()?.into())?;
        let board = CallBoard::new();
        // This path survives an upgrade that replaces the binary, so both sides speak alike.
        let process = Command::new("/proc/self/exe")
            .arg0(child::NAME)
            .stdin(OwnedFd::from(theirs))
            // A stuck probe must not hold a user's pipeline open, nor get the terminal's signals.
            .stdout(board.as_ref().map_or(Ok(Stdio::null()), CallBoard::for_probe)?)
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { socket: ours, incoming, inbox: Inbox::default(), process, board })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The optional calls that the probe is in, or was in when it died.
    pub fn open_calls(&self) -> Vec<OpenCall> {
        self.board.as_ref().map(CallBoard::open_calls).unwrap_or_default()
    }

    /// One request is out at a time, so the socket always has room.
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        (&self.socket).write_all(&wire::encode(message, 64)?)
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Reply> {
        loop {
            if let Some(reply) = self.inbox.take()? {
                return Ok(reply);
            }
            self.incoming.readable().await?;
            let filled = self.incoming.try_io(|| match self.inbox.fill(&self.socket)? {
                true => Err(io::ErrorKind::WouldBlock.into()),
                false => Ok(()),
            });
            if let Err(error) = filled
                && error.kind() != io::ErrorKind::WouldBlock
            {
                return Err(error);
            }
        }
    }

    /// Closes the socket, upon which the probe shuts the library down and exits.
    pub fn hang_up(self) -> Child {
        self.process
    }
}
