//! One container of one pod, and of each pod that takes that one's place.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use futures::{AsyncReadExt, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use kube::api::LogParams;
use refute_nemesis::{ClusterIp, PodRef};
use refute_proto::Replacement;

use super::cluster::Cluster;
use super::endings::{self, Ending, bare};
use super::error::KubernetesError;
use super::succession::{Succession, Successor};
use super::{PACE, naming};
use crate::attach::error::AttachError;
use crate::attach::proc_info;
use crate::attach::runtime::{BACKLOG_LINES, Down, Log, Run, Runtime, Status};
use crate::lock;

/// A kubelet looks at its containers once a second, and then has to tell the API server.
const EXIT_NOTICE: Duration = Duration::from_secs(5);

/// A kubelet doubles its wait with each exit of a container, from 10 s up to this.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

pub struct PodNode {
    cluster: Cluster,
    succession: Succession,
    /// Those whose Services may lead to a fault's peers.
    namespaces: BTreeSet<String>,
    elsewhere: Mutex<Elsewhere>,
    /// The name and the endings of the pod that the last look knew to be the node's.
    endings: Mutex<(String, Vec<Ending>)>,
    /// The ids of runs that ended before the trial, or that the node's former agent reported.
    earlier: OnceLock<Vec<String>>,
}

/// What the last look saw on other machines.
#[derive(Default)]
struct Elsewhere {
    replacements: Vec<Replacement>,
    /// The log under the pod's name is for the next agent to read.
    has_the_log: bool,
}

fn ids(endings: &[Ending]) -> Vec<String> {
    endings.iter().map(|it| it.id.clone()).collect()
}

impl PodNode {
    pub fn new(
        cluster: Cluster,
        succession: Succession,
        namespaces: BTreeSet<String>,
        arrival: Option<&Replacement>,
    ) -> PodNode {
        PodNode {
            cluster,
            succession,
            namespaces,
            elsewhere: Mutex::default(),
            endings: Mutex::default(),
            earlier: arrival.map_or_else(OnceLock::new, |it| it.reported_exits.clone().into()),
        }
    }

    fn status<'a>(&self, pod: &'a Pod) -> Option<&'a ContainerStatus> {
        endings::status_of(pod, &self.succession.container)
    }

    fn endings_of(&self, pod: &Pod) -> Vec<Ending> {
        endings::of_pod(pod, &self.succession.container)
    }

    /// The id of its container, if that runs.
    fn running_id<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        let status = self.status(pod)?;
        status.state.as_ref()?.running.as_ref()?;
        bare(&status.container_id)
    }

    fn as_replacement(&self, pod: &Pod, reported: &[Ending]) -> Option<Replacement> {
        self.running_id(pod)?;
        Some(Replacement {
            pod: pod.name_any(),
            uid: pod.uid()?,
            machine: naming::machine_of(pod)?.to_owned(),
            reported_exits: ids(reported),
        })
    }

    /// How a pod stands that does not run on this machine.
    fn down(&self, pod: &Pod) -> Down {
        let status = self.status(pod);
        let waiting = status.and_then(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        let (name, state) = (pod.name_any(), waiting.unwrap_or(naming::phase_of(pod)));
        let mut why = format!("its pod {name} is in {state}");
        if !self.succession.is_here(pod) {
            why.extend(naming::machine_of(pod).map(|machine| format!(" on {machine}")));
        }
        why.extend(naming::why_unscheduled(pod).map(|cause| format!(" ({cause})")));
        why.extend(self.endings_of(pod).pop().map(|ended| {
            let which = match ended.is_init {
                true => format!("init container {}", ended.container),
                false => "container".to_owned(),
            };
            format!(", and its {which} exited with code {}", ended.code)
        }));
        Down {
            why,
            is_coming: true,
            ended: None,
        }
    }

    fn running(&self, pod: &Pod, id: &str) -> Status {
        let Some(main) = proc_info::first_in_container(id) else {
            return Status::Down(Down {
                why: format!(
                    "no process of its container {id:.12} is to be seen: it has just exited, or \
                     the agent lacks `hostPID`, or the pod runs in a sandbox such as gVisor"
                ),
                is_coming: true,
                ended: None,
            });
        };
        let spec = pod.spec.as_ref();
        let is_never_restarted = spec.and_then(|it| it.restart_policy.as_deref()) == Some("Never")
            && naming::controller_of(pod).is_none();
        let addresses = pod.status.iter().flat_map(|it| it.pod_ips.iter().flatten());
        Status::Running(Run {
            addresses: addresses.filter_map(|it| it.ip.parse().ok()).collect(),
            // What `kubectl exec` and probes start is no child of the main process.
            cgroup: proc_info::cgroup_of_container(&main, id),
            is_on_host_network: spec.and_then(|it| it.host_network) == Some(true)
                || proc_info::is_on_host_network(&main),
            lost_by_exit: is_never_restarted.then_some("this pod has `restartPolicy: Never`"),
            ..Run::of(id.to_owned(), main)
        })
    }
}

impl Runtime for PodNode {
    fn manager(&self) -> &'static str {
        "the kubelet"
    }

    fn pace(&self) -> Duration {
        PACE
    }

    fn longest_backoff(&self) -> Duration {
        LONGEST_BACKOFF
    }

    fn look(&self) -> Result<Status, AttachError> {
        let found = self.succession.find(&self.cluster)?;
        let (name, endings) = match &found {
            Successor::Certain(pod) => (pod.name_any(), self.endings_of(pod)),
            // The agent that takes one of these tells of its crashes.
            Successor::Possible(_) => Default::default(),
        };
        let (status, elsewhere) = match found {
            Successor::Certain(pod) if self.succession.is_here(&pod) => {
                let status = match self.running_id(&pod) {
                    Some(id) => self.running(&pod, id),
                    None => Status::Down(self.down(&pod)),
                };
                (status, Elsewhere::default())
            }
            // One that crashes before any agent can take it over is told of from here.
            Successor::Certain(pod) => {
                let running = self.as_replacement(&pod, &endings);
                let elsewhere = Elsewhere {
                    has_the_log: running.is_some() || endings.iter().all(|it| it.is_init),
                    replacements: Vec::from_iter(running),
                };
                (Status::Down(self.down(&pod)), elsewhere)
            }
            Successor::Possible(pods) => {
                let namespace = &self.cluster.namespace;
                let none =
                    || format!("its pod has ended, and none in {namespace} has taken its place");
                let why = pods.last().map_or_else(none, |pod| self.down(pod).why);
                let running = pods.iter().filter_map(|pod| self.as_replacement(pod, &[]));
                let elsewhere = Elsewhere {
                    replacements: running.collect(),
                    has_the_log: true,
                };
                (Status::gone(why), elsewhere)
            }
        };
        if matches!(status, Status::Running(_)) {
            self.earlier.get_or_init(|| ids(&endings));
        }
        *lock(&self.endings) = (name, endings);
        *lock(&self.elsewhere) = elsewhere;
        Ok(status)
    }

    fn ended_runs(&self) -> Vec<(String, i32)> {
        let is_new = |it: &Ending| self.earlier.get().is_some_and(|ids| !ids.contains(&it.id));
        let endings = lock(&self.endings).1.clone().into_iter();
        endings.filter(is_new).map(|it| (it.id, it.code)).collect()
    }

    fn missed_log(&self, id: &str) -> Option<String> {
        let (pod, endings) = lock(&self.endings).clone();
        let is_missed = |it: &Ending| it.id == id && (it.is_init || it.is_previous);
        let ended = endings.into_iter().find(is_missed)?;
        (self.cluster).log_tail(&pod, ended.container, ended.is_previous)
    }

    fn pod(&self) -> Option<PodRef> {
        Some(self.succession.current())
    }

    fn replacements(&self) -> Vec<Replacement> {
        lock(&self.elsewhere).replacements.clone()
    }

    fn cluster_ips(&self) -> Result<Vec<ClusterIp>, AttachError> {
        Ok(self.cluster.cluster_ips(&self.namespaces)?)
    }

    fn exit_code(&self, run: &Run) -> Option<i32> {
        let (began, name) = (Instant::now(), self.succession.current().name);
        loop {
            let pod = self.cluster.get(&name).ok()??;
            let status = self.status(&pod)?;
            let ending = self.endings_of(&pod).into_iter().find(|it| it.id == run.id);
            let is_unnoticed = ending.is_none() && bare(&status.container_id) == Some(&run.id);
            if !is_unnoticed || began.elapsed() >= EXIT_NOTICE {
                return ending.map(|it| it.code);
            }
            std::thread::sleep(PACE);
        }
    }

    fn logs(&self, since: Option<Timestamp>) -> Option<Log> {
        if lock(&self.elsewhere).has_the_log {
            return Some(stream::empty().boxed());
        }
        // All that a replacement has written belongs to the trial.
        let is_backlog = since.is_none() && !self.succession.has_arrived;
        let asked = LogParams {
            container: Some(self.succession.container.clone()),
            follow: true,
            timestamps: true,
            // The client rounds it to a second, which must not be a later one.
            since_time: since.and_then(|since| format!("{since:.0}").parse().ok()),
            tail_lines: is_backlog.then_some(BACKLOG_LINES),
            ..LogParams::default()
        };
        let (pods, name) = (self.cluster.pods.clone(), self.succession.current().name);
        let opening = async move {
            let log = pods.log_stream(&name, &asked).await;
            let log = log.map_err(|cause| io::Error::other(KubernetesError::from(cause)))?;
            io::Result::Ok(stream::try_unfold(Box::pin(log), |mut log| async move {
                let mut chunk = vec![0; 16 << 10];
                let length = log.read(&mut chunk).await?;
                chunk.truncate(length);
                io::Result::Ok((length > 0).then_some((chunk, log)))
            }))
        };
        Some(stream::once(opening).try_flatten().boxed())
    }
}
