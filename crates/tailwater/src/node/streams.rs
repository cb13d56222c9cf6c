//! `CREATE STREAM` and `DROP STREAM`, which touch both the catalog and a source.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use tailwater_catalog::streams::{Discard, StreamCommand, leaves_traces};
use tailwater_catalog::{Command, Reply};
use tailwater_connectors::NewStream;
use tailwater_consensus::Group;
use tailwater_model::{
    Error, ErrorKind, Location, LocationId, ObjectName, Origin, RequestId, Result, StreamRequest, failpoint,
};
use tokio::time::{Instant, sleep, timeout};

use super::member::Member;

/// Making a slot waits for the source's open transactions. Meanwhile its node shows this often that it is alive.
const RENEWAL: Duration = Duration::from_secs(1);
/// A `CREATE STREAM` that has been silent for this long has crashed or been cancelled.
const SILENCE: Duration = Duration::from_secs(8);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(15);
const ROUND: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

impl Member {
    pub async fn create_stream(
        &self,
        name: String,
        if_not_exists: bool,
        location: &str,
        wanted: &StreamRequest,
        request: RequestId,
    ) -> Result<()> {
        let catalog = self.catalog_for_statement().await?;
        if catalog.has_applied(request) || !catalog.may_create_stream(&name, if_not_exists)? {
            return Ok(());
        }
        let location = catalog.require_location(location)?;
        let connector = self.ingest.connector(location).await?;
        let stream = connector.create_stream(wanted).await?;
        let NewStream { origin, position } = &stream;
        let record = async |position| {
            let (location, origin) = (location.id, origin.clone());
            let command = StreamCommand::Create { name, if_not_exists, location, origin, position };
            self.carry_out(Some(request), Command::Stream(command)).await.map(drop)
        };
        if !leaves_traces(location.source) {
            return record(position.clone()).await;
        }

        self.tell_catalog(StreamCommand::Reserve(location.id, origin.clone())).await?;
        let established = tokio::select! {
            position = connector.establish(&stream) => position,
            lost = self.keep_reserved(origin) => Err(lost),
        };
        failpoint::pass("stream.after_establish");
        let created = match established {
            Ok(position) => record(position).await,
            Err(error) => Err(error),
        };
        // A failure may yet have been applied, and a success may be another statement's. The catalog knows.
        if !self.catalog.current().streams().any(|stream| stream.origin.identity == origin.identity) {
            self.abandon(location.id, origin).await;
        }
        created
    }

    async fn keep_reserved(&self, origin: &Origin) -> Error {
        loop {
            sleep(RENEWAL).await;
            if let Err(error) = self.tell_catalog(StreamCommand::Renew(origin.clone())).await {
                return error;
            }
        }
    }

    /// What cannot be removed from the source now is left to [`Self::tidy_streams`].
    pub async fn drop_stream(&self, name: String, if_exists: bool, request: RequestId) -> Result<()> {
        let origin = self.catalog.current().stream(&name).map(|stream| stream.origin.clone());
        self.carry_out(Some(request), Command::Drop { object: ObjectName::Stream(name), if_exists }).await?;
        if let Some(origin) = origin {
            self.remove_if_abandoned(&origin).await;
        }
        Ok(())
    }

    /// On the catalog's leader, removes what failed, crashed and dropped streams have left on their sources.
    pub async fn tidy_streams(&self, group: &Group) -> Infallible {
        // For each discard: its renewals, since when it has had that many, and when to turn to it.
        let mut watched = HashMap::<_, (Option<u64>, Instant, Instant)>::new();
        loop {
            sleep(ROUND).await;
            let (catalog, now, mut before) = (self.catalog.current(), Instant::now(), std::mem::take(&mut watched));
            let mut due = Vec::new();
            for discard in catalog.discards().filter(|_| group.is_leader()) {
                let (identity, renewals) = (&discard.origin.identity, discard.renewals);
                let first_turn = now + if renewals.is_some() { SILENCE } else { ROUND };
                let known = before.remove(identity).filter(|known| known.0 == renewals);
                let (_, since, mut turn) = known.unwrap_or((renewals, now, first_turn));
                if turn <= now {
                    turn = now + ((now - since) / 4).min(MAX_RETRY_DELAY);
                    due.push(discard);
                }
                watched.insert(identity.clone(), (renewals, since, turn));
            }
            join_all(due.into_iter().map(|discard| self.tidy(discard))).await;
        }
    }

    async fn tidy(&self, discard: &Discard) {
        match discard.renewals {
            Some(_) => self.abandon(discard.location.id, &discard.origin).await,
            None => self.remove_if_abandoned(&discard.origin).await,
        }
    }

    async fn abandon(&self, location: LocationId, origin: &Origin) {
        // If this fails, the reservation runs out.
        let _ = self.tell_catalog(StreamCommand::Abandon(location, origin.clone())).await;
        self.remove_if_abandoned(origin).await;
    }

    async fn remove_if_abandoned(&self, origin: &Origin) {
        let catalog = self.catalog.current();
        let Some(discard) = catalog.discard(origin).filter(|discard| discard.renewals.is_none()) else { return };
        let mut removed = self.remove_traces(&discard.location, origin).await;
        if let Some(altered) = catalog.location_by_id(discard.location.id).filter(|now| **now != discard.location)
            && removed.is_err()
        {
            removed = self.remove_traces(altered, origin).await;
        }
        if let Err(error) = removed {
            let (location, table) = (&discard.location.name, &origin.object);
            tracing::warn!(%location, %table, %error, "cannot remove a dropped stream's slot yet");
        }
    }

    async fn remove_traces(&self, location: &Location, origin: &Origin) -> Result<()> {
        let connector = self.ingest.sources.connect(&self.secrets.connection(location)?).await?;
        let late = |_| Error::new(ErrorKind::SourceUnreachable, "the source does not answer");
        timeout(REMOVAL_TIMEOUT, connector.drop_stream(origin)).await.map_err(late)??;
        self.tell_catalog(StreamCommand::Forget(origin.clone())).await.map(drop)
    }

    async fn tell_catalog(&self, command: StreamCommand) -> Result<Reply> {
        self.propose(None, Command::Stream(command)).await
    }
}
