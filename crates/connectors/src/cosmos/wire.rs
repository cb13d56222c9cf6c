//! The messages of MongoDB's wire protocol that carry one command and its reply.

use std::io;

use bson::{RawDocument, RawDocumentBuf};
use tokio::io::{AsyncRead, AsyncReadExt};

const OP_REPLY: i32 = 1;
const OP_QUERY: i32 = 2004;
const OP_MSG: i32 = 2013;
const HEADER_BYTES: usize = 16;
const MAX_MESSAGE_BYTES: usize = 48_000_000;
/// A reply's length is only a claim, so no more than this is set aside before its bytes arrive.
const MAX_RESERVED_BYTES: usize = 4 << 20;
const CHECKSUM_PRESENT: u32 = 1;
/// The flags of an `OP_MSG` that its reader must understand.
const REQUIRED_FLAGS: u32 = 0xFFFF;

/// For the handshake, and for every command of API 3.2.
pub(super) fn op_query(request_id: i32, database: &str, command: &RawDocument) -> Vec<u8> {
    let (flags, skip, one_document) = ([0; 4], [0; 4], (-1i32).to_le_bytes());
    message(request_id, OP_QUERY, &[&flags, database.as_bytes(), b".$cmd\0", &skip, &one_document, command.as_bytes()])
}

pub(super) fn op_msg(request_id: i32, database: &str, command: &RawDocument) -> Vec<u8> {
    let fields = &command.as_bytes()[4..command.as_bytes().len() - 1];
    let name_length = (database.len() as i32 + 1).to_le_bytes();
    let length = ((fields.len() + database.len() + 15) as i32).to_le_bytes();
    let flags_and_kind = [0; 5];
    let parts = [&flags_and_kind[..], &length, fields, b"\x02$db\0", &name_length, database.as_bytes(), &[0, 0]];
    message(request_id, OP_MSG, &parts)
}

fn message(request_id: i32, operation: i32, parts: &[&[u8]]) -> Vec<u8> {
    let length = HEADER_BYTES + parts.iter().map(|part| part.len()).sum::<usize>();
    let mut message = Vec::with_capacity(length);
    message.extend([length as i32, request_id, 0, operation].into_iter().flat_map(i32::to_le_bytes));
    parts.iter().for_each(|part| message.extend_from_slice(part));
    message
}

/// Reads the one document that answers a request. After an error the connection is of no further use.
pub async fn read_reply(input: &mut (impl AsyncRead + Unpin), request_id: i32) -> io::Result<RawDocumentBuf> {
    let length = usize::try_from(input.read_i32_le().await?).unwrap_or(0);
    expect((HEADER_BYTES..=MAX_MESSAGE_BYTES).contains(&length), "length")?;
    let _its_own_id = input.read_i32_le().await?;
    expect(input.read_i32_le().await? == request_id, "request id")?;
    let (before_bytes, after_bytes) = match input.read_i32_le().await? {
        OP_REPLY => {
            let mut flags_cursor_and_offset = [0; 16];
            input.read_exact(&mut flags_cursor_and_offset).await?;
            expect(input.read_i32_le().await? == 1, "number of documents")?;
            (20, 0)
        }
        OP_MSG => {
            let flags = input.read_u32_le().await?;
            expect(flags & REQUIRED_FLAGS <= CHECKSUM_PRESENT, "flags")?;
            expect(input.read_u8().await? == 0, "kind of section")?;
            (5, if flags & CHECKSUM_PRESENT == 0 { 0 } else { 4 })
        }
        _ => return Err(invalid("operation")),
    };
    let document_bytes = length.saturating_sub(HEADER_BYTES + before_bytes + after_bytes);
    let mut document = Vec::with_capacity(document_bytes.min(MAX_RESERVED_BYTES));
    let rest_bytes = document_bytes + after_bytes;
    if input.take(rest_bytes as u64).read_to_end(&mut document).await? < rest_bytes {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    document.truncate(document_bytes);
    RawDocumentBuf::from_bytes(document).map_err(|_| invalid("document"))
}

fn expect(holds: bool, what: &str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(invalid(what)) }
}

fn invalid(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a reply has the wrong {what} for MongoDB's protocol"))
}
