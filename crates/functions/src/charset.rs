//! Character encodings, by their names in IANA's registry.

use encoding_rs::Encoding;
use oem_cp::code_table::{DECODING_TABLE_CP_MAP, ENCODING_TABLE_CP_MAP};

#[derive(Clone, Copy)]
pub(crate) enum Charset {
    Ascii,
    Utf16 {
        little_endian: bool,
        byte_order_mark: bool,
    },
    /// As browsers read it, less the control codes that they put in a code page's gaps.
    Web(&'static Encoding),
    /// An ISO 8859 part that browsers replace by a Windows code page: that page, with control
    /// codes at 0x80 to 0x9F.
    Iso(&'static Encoding),
    Dos(u16),
}

use Charset::{Ascii, Dos, Iso, Utf16, Web};

#[rustfmt::skip]
static NAMES: &[(Charset, &str)] = &[
    (Ascii, "US-ASCII iso-ir-6 ANSI_X3.4-1968 ANSI_X3.4-1986 ISO_646.irv:1991 ISO646-US us IBM367 cp367 csASCII"),
    (Web(encoding_rs::UTF_8), "UTF-8 csUTF8"),
    (Utf16 { little_endian: false, byte_order_mark: true }, "UTF-16 csUTF16"),
    (Utf16 { little_endian: false, byte_order_mark: false }, "UTF-16BE csUTF16BE"),
    (Utf16 { little_endian: true, byte_order_mark: false }, "UTF-16LE csUTF16LE"),
    (Iso(encoding_rs::WINDOWS_1252), "ISO-8859-1 ISO_8859-1 ISO_8859-1:1987 iso-ir-100 latin1 l1 IBM819 CP819 csISOLatin1"),
    (Web(encoding_rs::ISO_8859_2), "ISO-8859-2 ISO_8859-2 ISO_8859-2:1987 iso-ir-101 latin2 l2 csISOLatin2"),
    (Web(encoding_rs::ISO_8859_3), "ISO-8859-3 ISO_8859-3 ISO_8859-3:1988 iso-ir-109 latin3 l3 csISOLatin3"),
    (Web(encoding_rs::ISO_8859_4), "ISO-8859-4 ISO_8859-4 ISO_8859-4:1988 iso-ir-110 latin4 l4 csISOLatin4"),
    (Web(encoding_rs::ISO_8859_5), "ISO-8859-5 ISO_8859-5 ISO_8859-5:1988 iso-ir-144 cyrillic csISOLatinCyrillic"),
    (Web(encoding_rs::ISO_8859_6), "ISO-8859-6 ISO_8859-6 ISO_8859-6:1987 iso-ir-127 ECMA-114 ASMO-708 arabic csISOLatinArabic"),
    (Web(encoding_rs::ISO_8859_6), "ISO-8859-6-E ISO_8859-6-E csISO88596E ISO-8859-6-I ISO_8859-6-I csISO88596I"),
    (Web(encoding_rs::ISO_8859_7), "ISO-8859-7 ISO_8859-7 ISO_8859-7:1987 iso-ir-126 ELOT_928 ECMA-118 greek greek8 csISOLatinGreek"),
    (Web(encoding_rs::ISO_8859_8), "ISO-8859-8 ISO_8859-8 ISO_8859-8:1988 iso-ir-138 hebrew csISOLatinHebrew"),
    (Web(encoding_rs::ISO_8859_8), "ISO-8859-8-E ISO_8859-8-E csISO88598E ISO-8859-8-I ISO_8859-8-I csISO88598I"),
    (Iso(encoding_rs::WINDOWS_1254), "ISO-8859-9 ISO_8859-9 ISO_8859-9:1989 iso-ir-148 latin5 l5 csISOLatin5"),
    (Web(encoding_rs::ISO_8859_10), "ISO-8859-10 ISO_8859-10:1992 iso-ir-157 latin6 l6 csISOLatin6"),
    (Web(encoding_rs::ISO_8859_13), "ISO-8859-13 csISO885913"),
    (Web(encoding_rs::ISO_8859_14), "ISO-8859-14 ISO_8859-14 ISO_8859-14:1998 iso-ir-199 latin8 l8 iso-celtic csISO885914"),
    (Web(encoding_rs::ISO_8859_15), "ISO-8859-15 ISO_8859-15 Latin-9 csISO885915"),
    (Web(encoding_rs::ISO_8859_16), "ISO-8859-16 ISO_8859-16 ISO_8859-16:2001 iso-ir-226 latin10 l10 csISO885916"),
    (Web(encoding_rs::WINDOWS_874), "windows-874 cswindows874"),
    (Web(encoding_rs::WINDOWS_1250), "windows-1250 cswindows1250"),
    (Web(encoding_rs::WINDOWS_1251), "windows-1251 cswindows1251"),
    (Web(encoding_rs::WINDOWS_1252), "windows-1252 cswindows1252"),
    (Web(encoding_rs::WINDOWS_1253), "windows-1253 cswindows1253"),
    (Web(encoding_rs::WINDOWS_1254), "windows-1254 cswindows1254"),
    (Web(encoding_rs::WINDOWS_1255), "windows-1255 cswindows1255"),
    (Web(encoding_rs::WINDOWS_1256), "windows-1256 cswindows1256"),
    (Web(encoding_rs::WINDOWS_1257), "windows-1257 cswindows1257"),
    (Web(encoding_rs::WINDOWS_1258), "windows-1258 cswindows1258"),
    (Web(encoding_rs::KOI8_R), "KOI8-R csKOI8R"),
    (Web(encoding_rs::KOI8_U), "KOI8-U csKOI8U"),
    (Web(encoding_rs::MACINTOSH), "macintosh mac csMacintosh"),
    (Web(encoding_rs::SHIFT_JIS), "Shift_JIS MS_Kanji csShiftJIS"),
    (Web(encoding_rs::EUC_JP), "EUC-JP Extended_UNIX_Code_Packed_Format_for_Japanese csEUCPkdFmtJapanese"),
    (Web(encoding_rs::ISO_2022_JP), "ISO-2022-JP csISO2022JP"),
    (Web(encoding_rs::EUC_KR), "EUC-KR csEUCKR"),
    (Web(encoding_rs::GBK), "GBK CP936 MS936 windows-936 csGBK"),
    (Web(encoding_rs::GB18030), "GB18030 csGB18030"),
    (Web(encoding_rs::BIG5), "Big5 csBig5"),
    (Dos(437), "IBM437 cp437 437 csPC8CodePage437"),
    (Dos(850), "IBM850 cp850 850 csPC850Multilingual"),
    (Dos(852), "IBM852 cp852 852 csPCp852"),
    (Dos(855), "IBM855 cp855 855 csIBM855"),
    (Dos(858), "IBM00858 CCSID00858 CP00858 PC-Multilingual-850+euro csIBM00858"),
    (Dos(860), "IBM860 cp860 860 csIBM860"),
    (Dos(862), "IBM862 cp862 862 csPC862LatinHebrew"),
    (Dos(863), "IBM863 cp863 863 csIBM863"),
    (Dos(865), "IBM865 cp865 865 csIBM865"),
    (Dos(866), "IBM866 cp866 866 csIBM866"),
];

impl Charset {
    pub(crate) fn named(name: &str) -> Option<Charset> {
        let is_listed =
            |names: &str| names.split(' ').any(|listed| listed.eq_ignore_ascii_case(name.trim()));
        NAMES.iter().find(|(_, names)| is_listed(names)).map(|(charset, _)| *charset)
    }

    /// `None` if the encoding lacks one of the characters.
    pub(crate) fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Ascii => text.is_ascii().then(|| text.into()),
            Utf16 { little_endian, byte_order_mark } => {
                let mark = byte_order_mark.then_some(0xFEFF);
                let to_bytes = if little_endian { u16::to_le_bytes } else { u16::to_be_bytes };
                Some(mark.into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect())
            }
            Web(encoding) => {
                let (bytes, _, had_errors) = encoding.encode(text);
                (!had_errors && !falls_in_gap(encoding, text)).then(|| bytes.into_owned())
            }
            Iso(encoding) => text.chars().map(|c| encode_iso(encoding, c)).collect(),
            Dos(page) => oem_cp::encode_string_checked(text, ENCODING_TABLE_CP_MAP.get(&page)?),
        }
    }

    /// `None` if the bytes are not valid in the encoding.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Ascii => String::from_utf8(bytes.into()).ok().filter(|text| text.is_ascii()),
            Utf16 { little_endian, byte_order_mark } => match (byte_order_mark, bytes) {
                (true, [0xFF, 0xFE, rest @ ..]) => decode_strictly(encoding_rs::UTF_16LE, rest),
                (true, [0xFE, 0xFF, rest @ ..]) => decode_strictly(encoding_rs::UTF_16BE, rest),
                _ => decode_strictly(
                    if little_endian { encoding_rs::UTF_16LE } else { encoding_rs::UTF_16BE },
                    bytes,
                ),
            },
            Web(encoding) => {
                decode_strictly(encoding, bytes).filter(|text| !falls_in_gap(encoding, text))
            }
            Iso(encoding) => {
                let text = decode_strictly(encoding, bytes)?;
                Some(
                    bytes
                        .iter()
                        .zip(text.chars())
                        .map(|(&byte, c)| if byte < 0xA0 { byte.into() } else { c })
                        .collect(),
                )
            }
            Dos(page) => DECODING_TABLE_CP_MAP.get(&page)?.decode_string_checked(bytes),
        }
    }
}

fn decode_strictly(encoding: &'static Encoding, bytes: &[u8]) -> Option<String> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
}

fn encode_iso(encoding: &'static Encoding, c: char) -> Option<u8> {
    if c < '\u{A0}' {
        return Some(c as u8);
    }
    match *encoding.encode(c.encode_utf8(&mut [0; 4])).0 {
        [byte @ 0xA0..=0xFF] => Some(byte),
        _ => None,
    }
}

fn falls_in_gap(encoding: &'static Encoding, text: &str) -> bool {
    encoding.is_single_byte() && text.contains(|c| matches!(c, '\u{80}'..='\u{9F}'))
}
