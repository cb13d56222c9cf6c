//! A relay before a target, which can refuse connections, or hold one write back on its way.

use std::sync::Arc;

use tailwater_cluster_tests::{Mongo, PATIENCE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Open,
    Shut,
    /// Until a request has these bytes. That one is then held, and all others pass.
    Catching(&'static str),
    Holding,
}

pub struct Valve {
    pub url: String,
    setting: Arc<watch::Sender<Setting>>,
    _relay: JoinSet<()>,
}

impl Valve {
    pub async fn before(mongo: &Mongo, setting: Setting) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{}/?directConnection=true&serverSelectionTimeoutMS=2000", listener.local_addr().unwrap());
        let (server, setting, mut relay) = (mongo.address(0), Arc::new(watch::Sender::new(setting)), JoinSet::new());
        let shared = setting.clone();
        relay.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                if *shared.borrow() != Setting::Shut {
                    connections.spawn(pass(client, server.clone(), shared.clone()));
                }
            }
        });
        Self { url, setting, _relay: relay }
    }

    pub fn set(&self, setting: Setting) {
        self.setting.send_replace(setting);
    }

    pub async fn caught(&self) {
        let mut setting = self.setting.subscribe();
        tokio::time::timeout(PATIENCE, setting.wait_for(|now| *now == Setting::Holding))
            .await
            .expect("a write")
            .unwrap();
    }
}

async fn pass(mut client: TcpStream, server: String, setting: Arc<watch::Sender<Setting>>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) = (client.split(), server.split());
    let forward = async {
        while let Ok(length) = requests.read_u32_le().await {
            let mut request = length.to_le_bytes().to_vec();
            request.resize(length as usize, 0);
            requests.read_exact(&mut request[4..]).await?;
            let is_caught = setting.send_if_modified(|now| match *now {
                Setting::Catching(mark) if request.windows(mark.len()).any(|bytes| bytes == mark.as_bytes()) => {
                    *now = Setting::Holding;
                    true
                }
                _ => false,
            });
            if is_caught {
                let _ = setting.subscribe().wait_for(|now| *now != Setting::Holding).await;
            }
            to_server.write_all(&request).await?;
        }
        to_server.shutdown().await
    };
    tokio::try_join!(forward, tokio::io::copy(&mut replies, &mut to_client)).map(drop)
}
