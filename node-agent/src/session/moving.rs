//! Keeps a node's clients, probes and templates with it when its container or pod is replaced.

use std::sync::Arc;

use refute_nemesis::Node;
use refute_plan::Member;
use refute_proto::{HandedOver, Location, Refusal};

use super::Session;
use crate::blocking;

impl Session {
    /// Where the node is now. Its clients and probes follow it there.
    pub(super) async fn locate(&self) -> Result<Location, Refusal> {
        let (node, prepared) = (self.node.clone(), self.prepared.clone());
        let (namespace, location) = blocking(move || {
            // A fault that needs what failed here tries again when it is armed, and says why.
            if let Ok(Some(prepared)) = prepared.read().as_deref()
                && let Err(error) = prepared.after_move()
            {
                tracing::debug!(node = node.name, %error, "cannot follow the node");
            }
            let dir = node.data_dir().unwrap_or_default();
            let location = Location {
                addresses: node.addresses(),
                dir: dir.to_string_lossy().into_owned(),
                pod_uid: node.pod().map(|pod| pod.uid),
                replacements: node.instance.replacements(),
            };
            node.revise_members(|member| {
                if member.name == node.name {
                    member.addresses.clone_from(&location.addresses);
                    member.dir.clone_from(&location.dir);
                }
            });
            Ok((node.net_namespace(), location))
        })
        .await?;
        // A container that is down has no namespace, and the thread then stays where it was.
        if let Ok(namespace) = namespace {
            self.inside.follow(namespace).await?;
        }
        Ok(location)
    }

    /// Lets go of a node that another agent has now. Its faults here stay until they are lifted.
    pub(super) async fn hand_over(&self) -> Result<HandedOver, Refusal> {
        let node = self.node.clone();
        let released = blocking(move || {
            node.instance.release();
            Ok(())
        });
        let (clients, ()) = tokio::try_join!(self.give_up_clients(), released)?;
        Ok(HandedOver { clients })
    }

    pub(super) fn learn_places(&self, members: &[Member]) {
        self.node.revise_members(|known| {
            let is_other = known.name != self.node.name;
            if let Some(now) = members.iter().find(|it| is_other && it.name == known.name) {
                known.clone_from(now);
            }
        });
    }

    /// Follows the node as soon as it starts anew, until the session ends.
    pub fn follow_node(self: &Arc<Self>) {
        let Some(mut moves) = self.node.instance.moves() else {
            return;
        };
        let (session, mut network) = (self.clone(), *moves.borrow());
        let following = async move {
            while moves.changed().await.is_ok() {
                let before = std::mem::replace(&mut network, *moves.borrow_and_update());
                if session.locate().await.is_ok() && network != before {
                    let node = session.node.clone();
                    let _ = tokio::task::spawn_blocking(move || node.end_client_programs()).await;
                }
            }
        };
        tokio::spawn(
            self.lease
                .ended
                .clone()
                .run_until_cancelled_owned(following),
        );
    }
}
