//! The keys that `top` heeds.

use std::io::{self, IsTerminal, Read};

use tokio::sync::mpsc;

const CTRL_C: u8 = 0x03;
const CTRL_Z: u8 = 0x1a;
const ESCAPE: u8 = 0x1b;
const CTRL_BACKSLASH: u8 = 0x1c;
const LONGEST_SEQUENCE: usize = 4;

#[derive(Clone, Copy)]
pub enum Key {
    Quit,
    Suspend,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    End,
}

/// The key whose escape sequence these bytes end with. Terminals have two spellings of most.
fn ending(bytes: &[u8]) -> Option<Key> {
    Some(match bytes {
        [.., ESCAPE, b'[' | b'O', b'A'] => Key::Up,
        [.., ESCAPE, b'[' | b'O', b'B'] => Key::Down,
        [.., ESCAPE, b'[' | b'O', b'C'] => Key::Right,
        [.., ESCAPE, b'[' | b'O', b'D'] => Key::Left,
        [.., ESCAPE, b'[' | b'O', b'F'] | [.., ESCAPE, b'[', b'4' | b'8', b'~'] => Key::End,
        [.., ESCAPE, b'[', b'5', b'~'] => Key::PageUp,
        [.., ESCAPE, b'[', b'6', b'~'] => Key::PageDown,
        [.., CTRL_Z] => Key::Suspend,
        _ => return None,
    })
}

/// Reads a terminal in raw mode, which sends no signals, on a thread of its own.
pub fn listen() -> io::Result<mpsc::Receiver<Key>> {
    let (sender, keys) = mpsc::channel(1);
    if !io::stdin().is_terminal() {
        return Ok(keys);
    }
    std::thread::Builder::new().name("keys".into()).spawn(move || {
        let mut latest = [0; LONGEST_SEQUENCE];
        for byte in io::stdin().lock().bytes() {
            latest.rotate_left(1);
            match byte {
                Ok(b'q' | b'Q' | CTRL_C | CTRL_BACKSLASH) | Err(_) => break,
                Ok(byte) => latest[LONGEST_SEQUENCE - 1] = byte,
            }
            if let Some(key) = ending(&latest) {
                sender.blocking_send(key)?;
            }
        }
        // A terminal that has closed ends it too. What is typed from here on is the shell's.
        sender.blocking_send(Key::Quit)
    })?;
    Ok(keys)
}
