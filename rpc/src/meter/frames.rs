//! Finds yamux's frames in the bytes of one direction of a connection.

const HEADER_BYTES: usize = 12;
const DATA: u8 = 0;
const WINDOW_UPDATE: u8 = 1;
const SYN: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    pub stream: u32,
    pub opens: bool,
    /// How many bytes it carries.
    pub data: usize,
}

#[derive(Default)]
pub(super) struct Frames {
    header: [u8; HEADER_BYTES],
    filled: usize,
    /// What is left of the last frame's data.
    to_skip: usize,
}

impl Frames {
    /// Reports each frame of a stream whose header ends in `bytes`.
    pub fn scan(&mut self, mut bytes: &[u8], mut found: impl FnMut(Frame)) {
        while self.to_skip < bytes.len() {
            bytes = &bytes[std::mem::take(&mut self.to_skip)..];
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(HEADER_BYTES - self.filled));
            self.header[self.filled..][..part.len()].copy_from_slice(part);
            self.filled = (self.filled + part.len()) % HEADER_BYTES;
            let [_version, kind, _, flags, a, b, c, d, length @ ..] = self.header;
            if self.filled == 0 && matches!(kind, DATA | WINDOW_UPDATE) {
                self.to_skip = if kind == DATA { u32::from_be_bytes(length) as usize } else { 0 };
                let stream = u32::from_be_bytes([a, b, c, d]);
                found(Frame { stream, opens: flags & SYN != 0, data: self.to_skip });
            }
        }
        self.to_skip -= bytes.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_found_wherever_the_bytes_are_cut() {
        let opening = [0, WINDOW_UPDATE, 0, SYN, 0, 0, 1, 1, 0, 4, 0, 0];
        let ping = [0, 2, 0, SYN, 0, 0, 0, 0, 0, 0, 0, 9];
        let data = [0, DATA, 0, 0, 0, 0, 1, 1, 0, 0, 0, 12];
        // The data looks like a header.
        let bytes = [opening, ping, data, opening, data].concat();
        let opened = Frame { stream: 257, opens: true, data: 0 };
        let carried = Frame { stream: 257, opens: false, data: 12 };
        for size in 1..=bytes.len() {
            let (mut frames, mut found) = (Frames::default(), Vec::new());
            bytes.chunks(size).for_each(|chunk| frames.scan(chunk, |frame| found.push(frame)));
            assert_eq!(found, [opened, carried, carried], "{size}");
        }
    }
}
