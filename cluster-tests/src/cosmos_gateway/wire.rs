//! The server's side of `OP_QUERY` and `OP_MSG`, and a plain connection to `mongod`.

use anyhow::{Context, bail, ensure};
use bson::{Document, doc};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

const OP_REPLY: i32 = 1;
const OP_QUERY: i32 = 2004;
const OP_MSG: i32 = 2013;

pub struct Message {
    id: i32,
    pub is_op_msg: bool,
    /// Empty in a reply.
    pub database: String,
    pub body: Document,
}

impl Message {
    pub async fn read(input: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Self> {
        let length = input.read_u32_le().await? as usize;
        ensure!((21..=48_000_000).contains(&length), "a message of {length} bytes");
        let mut bytes = vec![0; length - 4];
        input.read_exact(&mut bytes).await?;
        let [id, _, operation, _flags] =
            [0, 4, 8, 12].map(|at| i32::from_le_bytes(*bytes[at..].first_chunk().unwrap()));
        let rest = &bytes[16..];
        let (database, body) = match operation {
            OP_QUERY => {
                let namespace = std::ffi::CStr::from_bytes_until_nul(rest)?.to_str()?;
                let database = namespace.strip_suffix(".$cmd").context("a query that is not a command")?;
                (database.to_owned(), Document::from_reader(rest.get(namespace.len() + 9..).context("no query")?)?)
            }
            OP_MSG if rest[0] == 0 => {
                let mut body = Document::from_reader(&rest[1..])?;
                (body.remove("$db").and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default(), body)
            }
            _ => bail!("operation {operation}"),
        };
        Ok(Self { id, is_op_msg: operation == OP_MSG, database, body })
    }

    pub async fn answer(&self, output: &mut (impl AsyncWrite + Unpin), reply: &Document) -> anyhow::Result<()> {
        match self.is_op_msg {
            true => write(output, self.id, OP_MSG, &[0; 5], reply).await,
            false => write(output, self.id, OP_REPLY, &[&[0; 16][..], &1i32.to_le_bytes()].concat(), reply).await,
        }
    }
}

async fn write(
    output: &mut (impl AsyncWrite + Unpin),
    answers: i32,
    operation: i32,
    prefix: &[u8],
    body: &Document,
) -> anyhow::Result<()> {
    let body = body.to_vec()?;
    let header = [(16 + prefix.len() + body.len()) as i32, 1, answers, operation].map(i32::to_le_bytes);
    output.write_all(&[header.as_flattened(), prefix, &body].concat()).await?;
    Ok(output.flush().await?)
}

pub struct Upstream(TcpStream);

impl Upstream {
    pub async fn connect(address: &str) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self(socket))
    }

    /// The reply has none of the times and ids that only a replica set gives.
    pub async fn run(&mut self, database: &str, mut command: Document) -> anyhow::Result<Document> {
        command.insert("$db", database);
        write(&mut self.0, 0, OP_MSG, &[0; 5], &command).await?;
        let mut reply = Message::read(&mut self.0).await?.body;
        for name in ["operationTime", "$clusterTime", "opTime", "electionId"] {
            reply.remove(name);
        }
        Ok(reply)
    }
}

pub fn refusal(code: i32, message: &str) -> Document {
    doc! {"ok": 0.0, "errmsg": message, "code": code}
}

/// The documents in a cursor's reply.
pub fn batch_of(reply: &mut Document) -> Option<&mut bson::Array> {
    let cursor = reply.get_document_mut("cursor").ok()?;
    let name = if cursor.contains_key("firstBatch") { "firstBatch" } else { "nextBatch" };
    cursor.get_array_mut(name).ok()
}

pub fn number(document: &Document, name: &str) -> Option<i64> {
    document.get_i64(name).ok().or(document.get_i32(name).ok().map(i64::from))
}
