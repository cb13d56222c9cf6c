//! A logged-in client: the simple and the extended query protocol.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};
use pgwire::api::Type;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete, PortalSuspended};
use pgwire::messages::response::{self, CommandComplete, EmptyQueryResponse, ReadyForQuery};
use tailwater_client::wire::{MAX_REQUEST_BYTES, statement_too_large};
use tailwater_model::{Error, ErrorKind, RequestId, Result};
use tailwater_sql::{Deallocate, Output, Session, Statement, TransactionStatus};
use tokio::sync::OwnedSemaphorePermit;

use super::array_uses::array_parameters;
use super::cancel::Cancellation;
use super::columns::RowEncoder;
use super::frontend::{Bind, Formats, Frontend, Target, violation};
use super::parameters;
use super::prepared::{Cursor, Named, Portal, Prepared, Progress};
use super::transport::Transport;
use super::types::{self, ResultColumn};
use crate::server::parse;

pub struct Connection {
    client: Client,
    session: Session,
    statements: Named<Arc<Prepared>>,
    portals: Named<Portal>,
    _slot: OwnedSemaphorePermit,
}

struct Client {
    transport: Transport,
    cancellation: Cancellation,
}

enum Started {
    Rows(Vec<ResultColumn>, Cursor),
    Done { tag: String },
}

impl Connection {
    pub fn new(transport: Transport, session: Session, cancellation: Cancellation, slot: OwnedSemaphorePermit) -> Self {
        let client = Client { transport, cancellation };
        Self { client, session, statements: Named::statements(), portals: Named::portals(), _slot: slot }
    }

    /// Serves the client until it leaves or its socket fails.
    pub async fn run(mut self) {
        if let Err(cause) = self.serve().await {
            tracing::debug!("a Postgres connection ended: {cause}");
        }
    }

    async fn serve(&mut self) -> Result<()> {
        self.send_ready()?;
        // After an error, the extended protocol passes over everything up to the next Sync.
        let mut skipping = false;
        loop {
            let (tag, body) = self.client.transport.message(MAX_REQUEST_BYTES).await?;
            match tag {
                b'X' => return Ok(()),
                b'S' => skipping = false,
                _ if skipping => continue,
                _ => {}
            }
            self.client.cancellation.forget_earlier();
            let handled = match body.ok_or_else(statement_too_large).and_then(|body| Frontend::decode(tag, body)) {
                Ok(message) => self.handle(message).await,
                Err(error) => Err(error),
            };
            // A simple query, a Sync and a function call each end an exchange.
            let ends_exchange = matches!(tag, b'Q' | b'S' | b'F');
            if let Err(error) = handled {
                self.portals.clear();
                self.client.transport.send_error(&error)?;
                skipping = !ends_exchange;
            }
            if ends_exchange {
                self.send_ready()?;
            }
            if ends_exchange || tag == b'H' || self.client.transport.is_full() {
                self.client.transport.flush().await?;
            }
        }
    }

    fn send_ready(&mut self) -> Result<()> {
        let status = match self.session.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::InTransaction => response::TransactionStatus::Transaction,
        };
        if status == response::TransactionStatus::Idle {
            self.portals.clear();
        }
        self.client.transport.send(ReadyForQuery::new(status))
    }

    async fn handle(&mut self, message: Frontend) -> Result<()> {
        match message {
            Frontend::Query(sql) => self.query(&sql).await,
            Frontend::Parse { name, sql, type_oids } => self.prepare(name, &sql, &type_oids).await,
            Frontend::Bind(bind) => self.bind(bind),
            Frontend::Describe(target) => self.describe(target),
            Frontend::Execute { portal, max_rows } => self.execute(&portal, max_rows).await,
            Frontend::Close(target) => {
                match target {
                    Target::Statement(name) => self.statements.remove(&name),
                    Target::Portal(name) => self.portals.remove(&name),
                }
                self.client.transport.send(CloseComplete::new())
            }
            Frontend::Flush | Frontend::Sync | Frontend::Terminate => Ok(()),
            Frontend::Password(_) => Err(violation("a password is not expected now")),
        }
    }

    async fn query(&mut self, sql: &str) -> Result<()> {
        let statements = parse(sql)?;
        if statements.is_empty() {
            return self.client.transport.send(EmptyQueryResponse::new());
        }
        let text = Formats::default();
        for statement in statements {
            match self.start(&statement, Vec::new()).await? {
                Started::Rows(columns, cursor) => {
                    self.client.transport.send(types::row_description(&columns, &text))?;
                    self.client.send_rows(cursor, &columns, &text, None).await?;
                }
                Started::Done { tag } => self.client.transport.send(CommandComplete::new(tag))?,
            }
        }
        Ok(())
    }

    async fn start(&mut self, statement: &Statement, parameters: Vec<ScalarValue>) -> Result<Started> {
        match statement.deallocates() {
            Some(Deallocate::All) => self.statements.clear(),
            Some(Deallocate::Named(name)) => self.statements.remove(&name),
            None => {}
        }
        let outcome = self.client.wait(self.session.execute(statement, parameters, RequestId::random())).await?;
        outcome.notices.iter().try_for_each(|notice| self.client.transport.send_notice(notice))?;
        Ok(match outcome.output {
            Output::Rows { schema, batches } => {
                Started::Rows(types::result_columns(&schema)?, Cursor { leftover: None, batches: batches.boxed() })
            }
            Output::Done { tag } => Started::Done { tag },
        })
    }

    async fn prepare(&mut self, name: String, sql: &str, type_oids: &[u32]) -> Result<()> {
        let mut statements = parse(sql)?;
        if statements.len() > 1 {
            return Err(Error::new(ErrorKind::Syntax, "a prepared statement cannot hold several statements")
                .with_hint("Send them one at a time"));
        }
        let mut declared = type_oids.iter().map(|oid| types::declared(*oid)).collect::<Result<Vec<_>>>()?;
        let typed_by_client = declared.iter().map(Option::is_some).collect();
        if declared.is_empty() || declared.contains(&None) {
            for index in array_parameters(sql) {
                declared.resize(declared.len().max(index + 1), None);
                declared[index].get_or_insert(Type::TEXT_ARRAY);
            }
        }
        let mut prepared =
            Prepared { parsed: statements.pop(), parameter_types: Vec::new(), typed_by_client, columns: None };
        let mut inferred = Vec::new();
        if let Some(statement) = &prepared.parsed {
            let hints: Vec<_> = declared.iter().map(|known| known.as_ref().and_then(types::arrow_type)).collect();
            let description = self.client.wait(self.session.describe(statement, &hints)).await?;
            prepared.columns = description.schema.as_deref().map(types::result_columns).transpose()?;
            inferred = description.parameter_types;
        }
        prepared.parameter_types = (0..declared.len().max(inferred.len()))
            .map(|index| {
                let known = declared.get(index).cloned().flatten();
                known.or_else(|| inferred.get(index).map(types::parameter_type)).unwrap_or(Type::TEXT)
            })
            .collect();
        self.statements.insert(name, Arc::new(prepared), sql.len())?;
        self.client.transport.send(ParseComplete::new())
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let statement = self.statements.get(&bind.statement)?.clone();
        let values = parameters::decode_all(&statement, &bind)?;
        if let Some(columns) = &statement.columns {
            bind.result_formats.check(columns.len())?;
        }
        let size_bytes = values.iter().map(ScalarValue::size).sum();
        let portal = Portal { statement, formats: bind.result_formats, progress: Progress::Bound(values) };
        self.portals.insert(bind.portal, portal, size_bytes)?;
        self.client.transport.send(BindComplete::new())
    }

    fn describe(&mut self, target: Target) -> Result<()> {
        let transport = &mut self.client.transport;
        let (statement, formats) = match target {
            Target::Statement(name) => {
                let statement = self.statements.get(&name)?;
                transport.send(ParameterDescription::new(statement.parameter_types.iter().map(Type::oid).collect()))?;
                (&*statement, &Formats::default())
            }
            Target::Portal(name) => {
                let portal = self.portals.get(&name)?;
                (&portal.statement, &portal.formats)
            }
        };
        match &statement.columns {
            Some(columns) => transport.send(types::row_description(columns, formats)),
            None => transport.send(NoData::new()),
        }
    }

    async fn execute(&mut self, name: &str, max_rows: Option<usize>) -> Result<()> {
        let portal = self.portals.get(name)?;
        let (statement, formats) = (portal.statement.clone(), portal.formats.clone());
        let Some(parsed) = &statement.parsed else { return self.client.transport.send(EmptyQueryResponse::new()) };
        // The client decodes by the columns that it was told of, whatever types the values gave them.
        let columns = statement.columns.as_deref().unwrap_or_default();
        let started = match std::mem::replace(&mut portal.progress, Progress::Bound(Vec::new())) {
            Progress::Bound(parameters) => self.start(parsed, parameters).await?,
            Progress::Suspended(cursor) => Started::Rows(Vec::new(), cursor),
            Progress::Finished { tag } => Started::Done { tag },
        };
        self.portals.get(name)?.progress = match started {
            Started::Rows(_, cursor) => self.client.send_rows(cursor, columns, &formats, max_rows).await?,
            Started::Done { tag } => {
                self.client.transport.send(CommandComplete::new(tag.clone()))?;
                Progress::Finished { tag }
            }
        };
        Ok(())
    }
}

impl Client {
    /// Gives the work up if the client cancels it or goes away.
    async fn wait<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = || Error::new(ErrorKind::Cancelled, "the statement was cancelled");
        tokio::select! {
            biased;
            () = self.cancellation.requested() => Err(cancelled()),
            done = work => done,
            () = self.transport.closed() => Err(cancelled()),
        }
    }

    async fn send_rows(
        &mut self,
        mut cursor: Cursor,
        columns: &[ResultColumn],
        formats: &Formats,
        max_rows: Option<usize>,
    ) -> Result<Progress> {
        let max_rows = max_rows.unwrap_or(usize::MAX);
        let mut sent = 0;
        while sent < max_rows {
            let next = match cursor.leftover.take() {
                None => self.wait(cursor.batches.try_next()).await?,
                leftover => leftover,
            };
            let Some(batch) = next else {
                self.transport.send(CommandComplete::new(format!("SELECT {sent}")))?;
                return Ok(Progress::Finished { tag: "SELECT 0".to_owned() });
            };
            let rows = batch.num_rows().min(max_rows - sent);
            cursor.leftover = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            let encoder = RowEncoder::new(&batch.slice(0, rows), columns, formats)?;
            for row in 0..rows {
                encoder.write(row, &mut self.transport.output)?;
                if self.transport.is_full() {
                    self.transport.flush().await?;
                }
            }
            sent += rows;
        }
        self.transport.send(PortalSuspended::new())?;
        Ok(Progress::Suspended(cursor))
    }
}
