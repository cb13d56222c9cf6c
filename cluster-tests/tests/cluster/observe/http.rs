//! One HTTP request to a port on loopback, with exactly the headers that the test gives.

use anyhow::Context;
use tailwater_cluster_tests::Port;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub body: String,
}

/// `line` is the method and the path. `Host` is the port's address unless `headers` has one.
pub async fn request(port: &Port, line: &str, headers: &[&str], body: &str) -> anyhow::Result<Reply> {
    let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then(|| format!("Host: {port}"));
    let headers: String = headers.iter().copied().chain(host.as_deref()).flat_map(|header| [header, "\r\n"]).collect();
    let request = format!("{line} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
    let mut connection = BufReader::new(TcpStream::connect(port.address()).await?);
    connection.write_all(request.as_bytes()).await?;

    let mut headers = String::new();
    while connection.read_line(&mut headers).await? > "\r\n".len() {}
    headers.make_ascii_lowercase();
    let mut body = Vec::new();
    if let Some(length) = headers.lines().find_map(|header| header.strip_prefix("content-length:")) {
        (&mut connection).take(length.trim().parse()?).read_to_end(&mut body).await?;
    }
    while headers.contains("transfer-encoding: chunked") {
        let mut size = String::new();
        connection.read_line(&mut size).await?;
        match u64::from_str_radix(size.trim(), 16)? {
            0 => break,
            size => (&mut connection).take(size).read_to_end(&mut body).await?,
        };
        connection.read_u16().await?;
    }
    let status = headers.split(' ').nth(1).context("no status")?.parse()?;
    Ok(Reply { status, headers, body: String::from_utf8(body)? })
}

pub async fn get(port: &Port, path: &str, headers: &[&str]) -> Reply {
    request(port, &format!("GET {path}"), headers, "").await.unwrap()
}
