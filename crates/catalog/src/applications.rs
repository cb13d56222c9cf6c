//! Applications.
//!
//! One is a draft from `CREATE APPLICATION` to `END APPLICATION`, and exists only after that. The catalog holds the
//! last order that it was given, and its shard holds what came of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use tailwater_model::application::{Action, Application, Component, Order, Start};
use tailwater_model::{Error, ErrorKind, NodeId, Result, StoredSecret, TableId, UnixMillis};

use crate::objects::missing;
use crate::{Catalog, Reply};

/// Scripts that fail half-way leave drafts. Past this many, the oldest is forgotten.
const MAX_DRAFTS: usize = 64;
const MAX_COMPONENTS: usize = 32;
const MAX_APPLICATIONS: usize = 1000;
/// A name with no namespace is in this one.
const DEFAULT_NAMESPACE: &str = "admin.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ApplicationCommand {
    /// Replaces a draft of the same name.
    Open(String),
    Add {
        application: Option<String>,
        component: Component,
    },
    /// Refused if the draft has changed since it was checked.
    End {
        draft: Draft,
        starts: Vec<Start>,
        at: UnixMillis,
        down: BTreeSet<NodeId>,
    },
    Order {
        name: String,
        action: Action,
    },
    /// Ends a drop, once the shard has deleted the checkpoints.
    Forget(TableId),
    /// Replaces a password that was stored before the cluster had a secret key.
    SealPassword {
        application: TableId,
        component: usize,
        sealed: Bytes,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub name: String,
    pub components: Vec<Component>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Applications {
    by_id: OrdMap<TableId, Arc<Application>>,
    /// In the order that they were opened in.
    drafts: imbl::Vector<Arc<Draft>>,
}

fn same_name(one: &str, other: &str) -> bool {
    one.strip_prefix(DEFAULT_NAMESPACE).unwrap_or(one) == other.strip_prefix(DEFAULT_NAMESPACE).unwrap_or(other)
}

fn invalid(message: String, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message).with_hint(hint)
}

impl Draft {
    /// Checks that every event has somewhere to go, and every target something to take.
    pub fn check_channels(&self) -> Result<()> {
        if self.components.is_empty() {
            let message = format!("application {} has no source and no target", self.name);
            return Err(invalid(message, "Run CREATE SOURCE and CREATE TARGET before END APPLICATION"));
        }
        for component in &self.components {
            let (channel, reads) = (&component.channel, component.adapter.is_reader());
            if !self.components.iter().any(|other| other.channel == *channel && other.adapter.is_reader() != reads) {
                let wanted = if reads { "TARGET … INPUT FROM" } else { "SOURCE … OUTPUT TO" };
                let message = format!("{component} is alone on {channel}");
                return Err(invalid(message, format!("Run CREATE {wanted} {channel} before END APPLICATION")));
            }
        }
        Ok(())
    }
}

impl Catalog {
    /// Those that are being dropped included.
    pub fn applications(&self) -> impl Iterator<Item = &Arc<Application>> {
        self.applications.by_id.values()
    }

    pub fn application_by_id(&self, id: TableId) -> Option<&Arc<Application>> {
        self.applications.by_id.get(&id)
    }

    pub fn application(&self, name: &str) -> Option<&Arc<Application>> {
        self.applications().find(|application| same_name(&application.name, name))
    }

    pub fn require_application(&self, name: &str) -> Result<&Arc<Application>> {
        self.application(name).ok_or_else(|| match self.draft_index(Some(name)) {
            Ok(_) => Error::new(ErrorKind::WrongState, format!("application {name} has not been ended"))
                .with_hint(format!("Run END APPLICATION {name} first")),
            Err(_) => missing("application", name, "applications"),
        })
    }

    pub fn require_draft(&self, name: &str) -> Result<&Draft> {
        Ok(&self.applications.drafts[self.draft_index(Some(name))?])
    }

    fn draft_index(&self, name: Option<&str>) -> Result<usize> {
        let is_meant = |draft: &Arc<Draft>| name.is_none_or(|name| same_name(&draft.name, name));
        self.applications.drafts.iter().rposition(is_meant).ok_or_else(|| {
            let message =
                name.map_or("no application is open".to_owned(), |name| format!("application {name} is not open"));
            Error::new(ErrorKind::WrongState, message)
                .with_hint("Put sources and targets between CREATE APPLICATION and END APPLICATION")
        })
    }

    pub(crate) fn run_application_command(&mut self, command: ApplicationCommand) -> Result<Reply> {
        match command {
            ApplicationCommand::Open(name) => self.open_draft(name)?,
            ApplicationCommand::Add { application, component } => {
                self.add_to_draft(application.as_deref(), component)?
            }
            ApplicationCommand::End { draft, starts, at, down } => self.end_draft(draft, starts, at, &down)?,
            ApplicationCommand::Order { name, action } => return self.order(&name, action),
            ApplicationCommand::Forget(id) => {
                if let Some(dropped) = self.applications.by_id.remove(&id) {
                    self.uncount_table(dropped.shard);
                }
            }
            ApplicationCommand::SealPassword { application, component, sealed } => {
                let application = self.applications.by_id.get_mut(&application).map(Arc::make_mut);
                if let Some(component) = application.and_then(|found| found.components.get_mut(component)) {
                    component.password = Some(StoredSecret::Sealed(sealed));
                }
            }
        }
        Ok(Reply::Done)
    }

    fn open_draft(&mut self, name: String) -> Result<()> {
        if self.application(&name).is_some() {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("application {name} already exists"))
                .with_hint("Choose another name, or drop it first"));
        }
        let drafts = &mut self.applications.drafts;
        drafts.retain(|draft| !same_name(&draft.name, &name));
        drafts.push_back(Arc::new(Draft { name, components: Vec::new() }));
        if drafts.len() > MAX_DRAFTS {
            drafts.pop_front();
        }
        Ok(())
    }

    fn add_to_draft(&mut self, name: Option<&str>, component: Component) -> Result<()> {
        let index = self.draft_index(name)?;
        let Draft { name, components } = Arc::make_mut(&mut self.applications.drafts[index]);
        if let Some(other) = components.iter().find(|other| other.name == component.name) {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("application {name} already has {other}"))
                .with_hint(format!("Choose another name, or begin again with CREATE APPLICATION {name}")));
        }
        if components.len() >= MAX_COMPONENTS {
            let message = format!("an application has at most {MAX_COMPONENTS} sources and targets");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        components.push(component);
        Ok(())
    }

    fn end_draft(&mut self, draft: Draft, starts: Vec<Start>, at: UnixMillis, down: &BTreeSet<NodeId>) -> Result<()> {
        let index = self.draft_index(Some(&draft.name))?;
        if *self.applications.drafts.remove(index) != draft {
            return Err(Error::new(ErrorKind::WrongState, "the application changed meanwhile").with_hint("Try again"));
        }
        if self.applications.by_id.len() >= MAX_APPLICATIONS {
            let message = format!("a cluster holds at most {MAX_APPLICATIONS} applications");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let (id, shard) = (TableId(self.next_number()), self.place_table(down)?);
        let (Draft { name, components }, order) = (draft, Order { number: 0, action: Action::Create });
        let application = Application { id, name, shard, components, starts, created: at, order };
        self.applications.by_id.insert(id, Arc::new(application));
        Ok(())
    }

    /// The reply names the application, unless that was a draft.
    fn order(&mut self, name: &str, action: Action) -> Result<Reply> {
        if let (Action::Drop, Ok(index)) = (action, self.draft_index(Some(name))) {
            self.applications.drafts.remove(index);
            return Ok(Reply::Done);
        }
        let mut application = Application::clone(self.require_application(name)?);
        let (id, wrong) =
            (application.id, |why| Error::new(ErrorKind::WrongState, format!("application {name} {why}")));
        match (application.order.action, action) {
            (Action::Drop, Action::Drop) | (Action::Create | Action::Stop, Action::Stop) => {}
            (Action::Drop, _) => return Err(wrong("is being dropped")),
            (Action::Create | Action::Stop, Action::Quiesce) => {
                return Err(wrong("is not running").with_hint(format!("Run START APPLICATION {name} first")));
            }
            _ => application.order = Order { number: self.next_number(), action },
        }
        self.applications.by_id.insert(id, Arc::new(application));
        Ok(Reply::Created(id.0))
    }
}
