//! Writes replies.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    Resp2,
    Resp3,
}

/// Appends to a buffer, in the connection's version of the protocol.
pub struct Reply<'a> {
    pub out: &'a mut Vec<u8>,
    pub version: Version,
}

impl Reply<'_> {
    #[inline]
    pub fn ok(&mut self) {
        self.out.extend_from_slice(b"+OK\r\n");
    }

    pub fn status(&mut self, text: &str) {
        self.line(b'+', text);
    }

    /// The message begins with its code, such as `ERR`.
    pub fn error(&mut self, message: &str) {
        self.line(b'-', message);
    }

    #[inline]
    pub fn integer(&mut self, number: i64) {
        self.out.push(b':');
        self.digits(number);
    }

    #[inline(always)]
    pub fn bulk(&mut self, bytes: &[u8]) {
        self.length(b'$', bytes.len());
        self.out.reserve(bytes.len() + 2);
        self.out.extend_from_slice(bytes);
        self.out.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn null(&mut self) {
        match self.version {
            Version::Resp2 => self.out.extend_from_slice(b"$-1\r\n"),
            Version::Resp3 => self.out.extend_from_slice(b"_\r\n"),
        }
    }

    pub fn null_array(&mut self) {
        match self.version {
            Version::Resp2 => self.out.extend_from_slice(b"*-1\r\n"),
            Version::Resp3 => self.null(),
        }
    }

    pub fn double(&mut self, number: f64) {
        let text = super::format_double(number);
        match self.version {
            Version::Resp2 => self.bulk(text.as_bytes()),
            Version::Resp3 => self.line(b',', &text),
        }
    }

    pub fn boolean(&mut self, is_true: bool) {
        match (self.version, is_true) {
            (Version::Resp2, _) => self.integer(is_true.into()),
            (Version::Resp3, true) => self.line(b'#', "t"),
            (Version::Resp3, false) => self.line(b'#', "f"),
        }
    }

    pub fn big_number(&mut self, digits: &str) {
        match self.version {
            Version::Resp2 => self.bulk(digits.replace(['\r', '\n'], " ").as_bytes()),
            Version::Resp3 => self.line(b'(', digits),
        }
    }

    /// An array that no request has asked for.
    pub fn push(&mut self, len: usize) {
        self.length(if self.version == Version::Resp2 { b'*' } else { b'>' }, len);
    }

    /// For a header that is known only once what follows it, from `start` on, has been written.
    pub fn insert_at(&mut self, start: usize, write: impl FnOnce(&mut Self)) {
        let end = self.out.len();
        write(self);
        let header = self.out.len() - end;
        self.out[start..].rotate_right(header);
    }

    #[inline(always)]
    pub fn optional(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// Text for people to read, which RESP3 marks as such.
    pub fn text(&mut self, text: &str) {
        self.verbatim(*b"txt", text.as_bytes());
    }

    pub fn verbatim(&mut self, format: [u8; 3], text: &[u8]) {
        if self.version == Version::Resp2 {
            return self.bulk(text);
        }
        self.length(b'=', text.len() + 4);
        self.out.extend([&format[..], b":", text, b"\r\n"].concat());
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.length(b'*', len);
    }

    pub fn set(&mut self, len: usize) {
        self.length(if self.version == Version::Resp2 { b'*' } else { b'~' }, len);
    }

    pub fn map(&mut self, pairs: usize) {
        match self.version {
            Version::Resp2 => self.array(pairs * 2),
            Version::Resp3 => self.length(b'%', pairs),
        }
    }

    /// A map's key. Write its value next.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name.as_bytes());
        self
    }

    /// Line breaks become spaces, or a client's own text could forge a reply.
    fn line(&mut self, marker: u8, text: &str) {
        self.out.push(marker);
        self.out.extend(
            text.bytes().map(|byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }),
        );
        self.out.extend_from_slice(b"\r\n");
    }

    #[inline(always)]
    fn length(&mut self, marker: u8, len: usize) {
        let digit = |number: usize| b'0' + number as u8;
        match len {
            0..10 => self.out.extend_from_slice(&[marker, digit(len), b'\r', b'\n']),
            10..100 => {
                self.out.extend_from_slice(&[
                    marker,
                    digit(len / 10),
                    digit(len % 10),
                    b'\r',
                    b'\n',
                ]);
            }
            _ => {
                self.out.push(marker);
                self.digits(len);
            }
        }
    }

    fn digits(&mut self, number: impl itoa::Integer) {
        self.out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.out.extend_from_slice(b"\r\n");
    }
}

pub fn write_request<'a>(out: &mut Vec<u8>, arguments: impl Iterator<Item = &'a [u8]> + Clone) {
    let mut writer = Reply { out, version: Version::Resp2 };
    writer.array(arguments.clone().count());
    arguments.for_each(|argument| writer.bulk(argument));
}
