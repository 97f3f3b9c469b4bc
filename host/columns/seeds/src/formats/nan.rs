use std::collections::VecDeque;
use std::io::{self, Read};

/// Rewrites `NaN` outside strings as `null`. Python's `json` writes it for a missing number, and
/// serde_json has no option to accept it.
pub(crate) struct NanAsNull<R> {
    text: R,
    rewritten: VecDeque<u8>,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Outside,
    AfterN,
    AfterNa,
    InString,
    AfterBackslash,
}

impl<R> NanAsNull<R> {
    pub(crate) fn new(text: R) -> Self {
        Self {
            text,
            rewritten: VecDeque::new(),
            place: Place::Outside,
        }
    }
}

impl<R: Read> Read for NanAsNull<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use Place::*;
        if self.rewritten.is_empty() {
            let count = self.text.read(buffer)?;
            for &byte in &buffer[..count] {
                let output;
                (self.place, output) = match (self.place, byte) {
                    (InString, b'\\') => (AfterBackslash, byte),
                    (InString, b'"') => (Outside, byte),
                    (InString | AfterBackslash, _) | (_, b'"') => (InString, byte),
                    (AfterN, b'a') => (AfterNa, b'u'),
                    (AfterNa, b'N') => {
                        self.rewritten.push_back(b'l');
                        (Outside, b'l')
                    }
                    (_, b'N') => (AfterN, b'n'),
                    _ => (Outside, byte),
                };
                self.rewritten.push_back(output);
            }
        }
        self.rewritten.read(buffer)
    }
}
