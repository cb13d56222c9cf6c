//! A Postgres client that sends exactly the bytes that it is given.

use tailwater_cluster_tests::{Node, PATIENCE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub struct Wire(pub TcpStream);

/// The server's messages up to ReadyForQuery or the end of the connection.
#[derive(Debug, Default)]
pub struct Answer {
    /// Their type letters.
    pub types: String,
    /// Their bodies, joined.
    pub text: String,
}

impl Wire {
    /// Sends the startup message.
    pub async fn open(node: &Node) -> Self {
        let mut socket = TcpStream::connect(node.postgres.address()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        socket.write_all(b"\0\0\0\x10\0\x03\0\0user\0u\0\0").await.unwrap();
        Self(socket)
    }

    pub async fn logged_in(node: &Node) -> Self {
        let mut wire = Self::open(node).await;
        let answer = wire.answer().await;
        assert!(answer.types.ends_with('Z'), "{answer:?}");
        wire
    }

    /// Sends a message's type and length, without the body.
    pub async fn announce(&mut self, tag: u8, body_bytes: usize) {
        self.0.write_all(&[&[tag][..], &(body_bytes as u32 + 4).to_be_bytes()].concat()).await.unwrap();
    }

    pub async fn exchange(&mut self, messages: &[(u8, &[u8])]) -> Answer {
        for (tag, body) in messages {
            self.announce(*tag, body.len()).await;
            self.0.write_all(body).await.unwrap();
        }
        self.answer().await
    }

    pub async fn answer(&mut self) -> Answer {
        let mut answer = Answer::default();
        while !answer.types.ends_with('Z') {
            let Ok(tag) = tokio::time::timeout(PATIENCE, self.0.read_u8()).await.expect("an answer") else { break };
            let mut body = vec![0; self.0.read_u32().await.unwrap() as usize - 4];
            self.0.read_exact(&mut body).await.unwrap();
            answer.types.push(tag.into());
            answer.text.push_str(&String::from_utf8_lossy(&body));
        }
        answer
    }
}
