//! The Postgres wire protocol.
//!
//! pgwire supplies the types and the server's messages. The client's messages are read here, because a size must
//! be refused before it is buffered, and a malformed message must be an error and not a panic.

mod array_uses;
mod cancel;
mod columns;
mod connection;
mod frontend;
mod login;
mod numeric;
mod parameters;
mod prepared;
mod temporal;
mod transport;
mod types;

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::server::{Service, accept_forever};

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    let cancels = Arc::new(cancel::Registry::default());
    accept_forever(listener, |socket| {
        let (service, cancels) = (service.clone(), cancels.clone());
        async move {
            if let Some(connection) = login::accept(socket, &service, &cancels).await {
                connection.run().await;
            }
        }
    })
    .await;
}
