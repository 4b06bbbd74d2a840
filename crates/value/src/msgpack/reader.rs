//! Msgpack syntax.

use rmp::Marker;

use crate::{Number, PathError};

type Result<T> = std::result::Result<T, PathError>;

/// The bytes still to be read.
pub(super) struct Reader<'a>(pub &'a [u8]);

/// The start of a value: all of a primitive, or the length of a compound.
pub(super) enum Token<'a> {
    Nil,
    Bool(bool),
    Number(Number),
    /// A string or binary data: Go reads either as both.
    Bytes(&'a [u8]),
    Array(usize),
    Map(usize),
    Extension(i8, &'a [u8]),
}

impl<'a> Reader<'a> {
    pub(super) fn token(&mut self) -> Result<Token<'a>> {
        let marker = Marker::from_u8(self.take(1)?[0]);
        // What follows the marker, or is packed into it: a length, or a number's bits.
        let argument = match marker {
            Marker::FixPos(n) | Marker::FixStr(n) | Marker::FixArray(n) | Marker::FixMap(n) => {
                n.into()
            }
            Marker::FixNeg(n) => u64::from(n as u8),
            Marker::U8 | Marker::I8 | Marker::Str8 | Marker::Bin8 | Marker::Ext8 => self.uint(1)?,
            Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Bin16 => self.uint(2)?,
            Marker::Ext16 | Marker::Array16 | Marker::Map16 => self.uint(2)?,
            Marker::U32 | Marker::I32 | Marker::F32 | Marker::Str32 | Marker::Bin32 => {
                self.uint(4)?
            }
            Marker::Ext32 | Marker::Array32 | Marker::Map32 => self.uint(4)?,
            Marker::U64 | Marker::I64 | Marker::F64 => self.uint(8)?,
            Marker::FixExt1 => 1,
            Marker::FixExt2 => 2,
            Marker::FixExt4 => 4,
            Marker::FixExt8 => 8,
            Marker::FixExt16 => 16,
            Marker::Null => return Ok(Token::Nil),
            Marker::True | Marker::False => return Ok(Token::Bool(marker == Marker::True)),
            Marker::Reserved => return Err(PathError::new("invalid msgpack")),
        };
        let signed = |value: i64| Token::Number(value.into());
        Ok(match marker {
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
                Token::Number(argument.into())
            }
            Marker::FixNeg(_) | Marker::I8 => signed((argument as i8).into()),
            Marker::I16 => signed((argument as i16).into()),
            Marker::I32 => signed((argument as i32).into()),
            Marker::I64 => signed(argument as i64),
            Marker::F32 => float(f32::from_bits(argument as u32).into())?,
            Marker::F64 => float(f64::from_bits(argument))?,
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                Token::Bytes(self.take(argument)?)
            }
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => Token::Bytes(self.take(argument)?),
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                Token::Array(self.count(argument)?)
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => Token::Map(self.count(argument)?),
            _ => Token::Extension(self.take(1)?[0] as i8, self.take(argument)?),
        })
    }

    /// Passes over one value.
    pub(super) fn skip(&mut self) -> Result<()> {
        let mut pending = 1;
        while pending > 0 {
            pending += match self.token()? {
                Token::Array(length) => length,
                Token::Map(length) => 2 * length,
                _ => 0,
            };
            pending -= 1;
        }
        Ok(())
    }

    fn uint(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let (taken, rest) = self.0.split_at(self.count(length)?);
        self.0 = rest;
        Ok(taken)
    }

    /// A number of things still to come, each of at least one byte.
    fn count(&self, claimed: u64) -> Result<usize> {
        let possible = usize::try_from(claimed).ok().filter(|count| *count <= self.0.len());
        possible.ok_or_else(|| PathError::new("the msgpack data ends too early"))
    }
}

fn float<'a>(value: f64) -> Result<Token<'a>> {
    Number::from_f64(value).map(Token::Number).ok_or_else(|| PathError::new("NaN is not a number"))
}
