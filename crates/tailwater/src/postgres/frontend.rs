//! The messages that a client sends.

use bytes::{Buf, Bytes, TryGetError};
use tailwater_model::{Error, ErrorKind, Result};

use super::cancel;

const CANCEL_CODE: i32 = 80_877_102;
const TLS_CODE: i32 = 80_877_103;
const GSS_CODE: i32 = 80_877_104;

/// What a connection can open with.
pub enum Opening {
    TlsRequest,
    GssRequest,
    Cancel(cancel::Key),
    Startup { minor_version: i32, parameters: Vec<(String, String)> },
}

pub enum Frontend {
    Password(String),
    Query(String),
    Parse { name: String, sql: String, type_oids: Vec<u32> },
    Bind(Bind),
    Describe(Target),
    Execute { portal: String, max_rows: Option<usize> },
    Close(Target),
    Flush,
    Sync,
    Terminate,
}

pub struct Bind {
    pub portal: String,
    pub statement: String,
    pub parameter_formats: Formats,
    pub parameters: Vec<Option<Bytes>>,
    pub result_formats: Formats,
}

pub enum Target {
    Statement(String),
    Portal(String),
}

/// Text or binary: no code means text, one code goes for all, or else there is one for each value.
#[derive(Clone, Default)]
pub struct Formats(Vec<i16>);

impl Formats {
    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&1)
    }

    pub fn check(&self, values: usize) -> Result<()> {
        let fits = self.0.len() <= 1 || self.0.len() == values;
        if fits && self.0.iter().all(|code| matches!(code, 0 | 1)) {
            return Ok(());
        }
        Err(violation(format!("its format codes do not fit {values} values")))
    }
}

pub fn violation(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("a message breaks the Postgres protocol: {cause}"))
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| {
        Error::new(ErrorKind::BadValue, format!("the text is not UTF-8 at byte {}", cause.valid_up_to()))
            .with_hint("Convert it to UTF-8, the only client encoding")
    })
}

impl Opening {
    pub fn decode(body: Bytes) -> Result<Self> {
        let mut body = Fields(body);
        Ok(match body.int()? {
            TLS_CODE => Self::TlsRequest,
            GSS_CODE => Self::GssRequest,
            CANCEL_CODE => Self::Cancel((body.int()?, body.int()?)),
            version if version >> 16 == 3 => {
                let mut parameters = Vec::new();
                while body.0.len() > 1 {
                    parameters.push((body.text()?, body.text()?));
                }
                Self::Startup { minor_version: version & 0xffff, parameters }
            }
            _ => return Err(violation("only version 3 is spoken")),
        })
    }
}

impl Frontend {
    pub fn decode(tag: u8, body: Bytes) -> Result<Self> {
        let mut body = Fields(body);
        Ok(match tag {
            b'p' => Self::Password(body.text()?),
            b'Q' => Self::Query(body.text()?),
            b'P' => Self::Parse {
                name: body.text()?,
                sql: body.text()?,
                type_oids: body.list(|body| body.number(Buf::try_get_u32))?,
            },
            b'B' => Self::Bind(Bind {
                portal: body.text()?,
                statement: body.text()?,
                parameter_formats: body.formats()?,
                parameters: body.list(Fields::value)?,
                result_formats: body.formats()?,
            }),
            b'D' => Self::Describe(body.target()?),
            b'E' => Self::Execute {
                portal: body.text()?,
                max_rows: usize::try_from(body.int()?).ok().filter(|rows| *rows > 0),
            },
            b'C' => Self::Close(body.target()?),
            b'H' => Self::Flush,
            b'S' => Self::Sync,
            b'X' => Self::Terminate,
            _ => return Err(violation(format!("type {:?} is not expected", char::from(tag)))),
        })
    }
}

/// Reads the fields of a message, or of a binary value, with every length checked.
pub struct Fields(pub Bytes);

impl Fields {
    pub fn number<T>(&mut self, get: fn(&mut Bytes) -> Result<T, TryGetError>) -> Result<T> {
        get(&mut self.0).map_err(|_| violation("it ends too soon"))
    }

    pub fn int(&mut self) -> Result<i32> {
        self.number(Buf::try_get_i32)
    }

    /// A length and that many bytes, or NULL.
    pub fn value(&mut self) -> Result<Option<Bytes>> {
        match usize::try_from(self.int()?) {
            Ok(length) if length > self.0.len() => Err(violation("a value is longer than the message")),
            Ok(length) => Ok(Some(self.0.split_to(length))),
            Err(_) => Ok(None),
        }
    }

    fn text(&mut self) -> Result<String> {
        let text = std::ffi::CStr::from_bytes_until_nul(&self.0).map_err(|_| violation("a string has no end"))?;
        let text = utf8(text.to_bytes())?.to_owned();
        self.0.advance(text.len() + 1);
        Ok(text)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.number(Buf::try_get_u16)?).map(|_| item(self)).collect()
    }

    fn formats(&mut self) -> Result<Formats> {
        self.list(|body| body.number(Buf::try_get_i16)).map(Formats)
    }

    fn target(&mut self) -> Result<Target> {
        match self.number(Buf::try_get_u8)? {
            b'S' => self.text().map(Target::Statement),
            b'P' => self.text().map(Target::Portal),
            _ => Err(violation("it names neither a statement nor a portal")),
        }
    }
}
