//! Keeps a node's actors in line with the catalog's orders and with the shards that it leads.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ractor::{Actor, ActorRef};
use tailwater_ingest::Replica;
use tailwater_model::application::{Application, ApplicationStatus};
use tailwater_model::{Result, TableId};
use tailwater_store::ShardView;
use tokio::sync::oneshot;

use crate::Environment;
use crate::actor::{ApplicationActor, Assignment};
use crate::report;
use crate::retry::Troubles;

#[derive(Default)]
pub struct Supervisor {
    children: Mutex<HashMap<TableId, Child>>,
}

struct Child {
    actor: ActorRef<Assignment>,
    replica: Arc<Replica>,
    order: u64,
    troubles: Troubles,
    _withdraw: oneshot::Sender<()>,
}

impl Supervisor {
    /// `led` has every application whose shard this node leads. Calls must not overlap.
    pub async fn reconcile(
        &self,
        environment: &Arc<Environment>,
        led: HashMap<TableId, (Arc<Application>, Arc<Replica>)>,
    ) {
        self.children.lock().retain(|id, child| {
            let stays = led.get(id).is_some_and(|(_, replica)| Arc::ptr_eq(replica, &child.replica));
            if !stays {
                child.actor.stop(None);
            }
            stays
        });
        for (id, (application, replica)) in led {
            let (order, troubles) = (application.order.number, Troubles::default());
            let known = self.children.lock().get(&id).map(|child| (child.order, child.actor.clone()));
            let actor = match known {
                Some((given, _)) if given == order => continue,
                Some((_, actor)) => actor,
                None => {
                    let actor = ApplicationActor { environment: environment.clone(), replica: replica.clone() };
                    let Ok((actor, _)) = Actor::spawn(None, actor, ()).await else { continue };
                    actor
                }
            };
            let (_withdraw, withdrawn) = oneshot::channel();
            match actor.cast(Assignment { application, troubles: troubles.clone(), withdrawn }) {
                Ok(()) => self.children.lock().insert(id, Child { actor, replica, order, troubles, _withdraw }),
                Err(_) => self.children.lock().remove(&id),
            };
        }
    }

    /// The view is of a shard that this node leads, after a read barrier.
    pub fn status(&self, view: &ShardView, application: &Application) -> Result<ApplicationStatus> {
        let mut status = report::status(view, application)?;
        let trouble = || self.children.lock().get(&application.id)?.troubles.lock().values().next().cloned();
        status.last_error = status.last_error.or_else(trouble);
        Ok(status)
    }
}
