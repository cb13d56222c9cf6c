//! The actor that carries out one application's orders, one after another.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tailwater_ingest::Replica;
use tailwater_model::application::{Action, Application};
use tailwater_model::{Control, Intent, Result};
use tokio::sync::{oneshot, watch};

use crate::Environment;
use crate::retry::{Troubles, is_deposed};
use crate::run::{Run, unwrap_task};

/// How long a halted run may take to finish its writes. After that the next one fences it off.
const GRACE: Duration = Duration::from_secs(5);
const DEPOSED_DELAY: Duration = Duration::from_millis(50);
const FAILED_DELAY: Duration = Duration::from_secs(2);

pub(crate) struct ApplicationActor {
    pub environment: Arc<Environment>,
    pub replica: Arc<Replica>,
}

pub(crate) struct Assignment {
    pub application: Arc<Application>,
    pub troubles: Troubles,
    /// Its sender is dropped when there is a later order, or another leader.
    pub withdrawn: oneshot::Receiver<()>,
}

impl Actor for ApplicationActor {
    type Msg = Assignment;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Assignment>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Assignment>,
        mut assignment: Assignment,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        while assignment.withdrawn.try_recv() == Err(oneshot::error::TryRecvError::Empty) {
            let halted = watch::Sender::new(false);
            let mut attempt = tokio::spawn(self.attempt(&assignment, halted.clone()));
            let error = tokio::select! {
                ended = &mut attempt => match unwrap_task(ended) {
                    Ok(()) => break,
                    Err(error) => error,
                },
                _ = &mut assignment.withdrawn => {
                    halted.send_replace(true);
                    let _ = tokio::time::timeout(GRACE, attempt).await;
                    break;
                }
            };
            if !is_deposed(&error) {
                tracing::error!(application = assignment.application.name, %error, "cannot record an order's outcome");
            }
            tokio::time::sleep(if is_deposed(&error) { DEPOSED_DELAY } else { FAILED_DELAY }).await;
        }
        Ok(())
    }
}

impl ApplicationActor {
    fn attempt(
        &self,
        assignment: &Assignment,
        halted: watch::Sender<bool>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (environment, replica) = (self.environment.clone(), self.replica.clone());
        let (application, troubles) = (assignment.application.clone(), assignment.troubles.clone());
        async move {
            let order = application.order;
            match order.action {
                Action::Create => Ok(()),
                Action::Drop => {
                    let intent = Intent { number: order.number, control: Control::Drop };
                    replica.control(vec![(application.id, intent)]).await.map(drop)
                }
                _ => Run::carry_out(&environment, &replica, &application, troubles, halted).await,
            }
        }
    }
}
