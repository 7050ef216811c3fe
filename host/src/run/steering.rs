//! Gives messages to a running turn, and finds out which of them its model was given.

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::events::SteeringMessage;
use super::worker::Worker;
use crate::model::buzz::observer::SessionTraffic;

/// One turn's messages. The harness is sent one at a time, so that they keep their order.
pub(super) struct Steering {
    messages: Option<mpsc::UnboundedReceiver<SteeringMessage>>,
    next: Option<SteeringMessage>,
    /// The id of the open call, and its answer once that has come.
    call: Option<(u64, Option<Result<Value, Value>>)>,
    /// Those that were sent during the open prompt and not refused, each with the number of model
    /// requests that had begun by then. The last may be that of `call`.
    sent: Vec<(SteeringMessage, Option<u32>)>,
    /// The harness has finished, and the host may take long over its work. So messages are refused.
    pub(super) is_closed: bool,
}

impl Worker {
    /// Where messages go that are for the next turn, once it runs.
    pub fn steer(&mut self) -> mpsc::UnboundedSender<SteeringMessage> {
        let (sender, messages) = mpsc::unbounded_channel();
        self.steering = Some(messages);
        sender
    }
}

impl Steering {
    pub(super) fn new(messages: Option<mpsc::UnboundedReceiver<SteeringMessage>>) -> Self {
        Self { messages, next: None, call: None, sent: Vec::new(), is_closed: false }
    }

    /// Waits until there is a further message for [`Self::advance`]. Cancel-safe.
    pub(super) async fn arrival(&mut self) {
        if let Some(messages) = self.messages.as_mut().filter(|_| self.next.is_none())
            && let Some(message) = messages.recv().await
        {
            return self.next = Some(message);
        }
        std::future::pending().await
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        matches!(self.call, Some((call, None)) if call == id)
    }

    pub(super) fn note_answer(&mut self, answer: Result<Value, Value>) {
        if let Some((_, awaited)) = &mut self.call {
            *awaited = Some(answer);
        }
    }

    /// Judges the open call's answer, and sends the next message to `session`, if that can take
    /// one now. `has_spoken` says that the harness has begun the prompt. Cancel-safe.
    pub(super) async fn advance(
        &mut self,
        worker: &mut Worker,
        session: Option<&str>,
        has_spoken: bool,
    ) {
        if let Some((_, Some(answer))) = &self.call {
            let is_taken = is_taken(worker, answer).await;
            self.call = None;
            match self.sent.pop_if(|_| !is_taken) {
                Some((refused, _)) => (refused.report)(false),
                None => worker.log("a message reached the running turn"),
            }
        }
        if self.is_closed
            && let Some(message) = self.next.take()
        {
            (message.report)(false);
        }
        let Some(session) = session.filter(|_| self.next.is_some() && self.call.is_none()) else {
            return;
        };
        // A harness that has not begun would say that no turn is running.
        if !has_spoken && requests(worker).unwrap_or(0) == 0 {
            return;
        }
        let resolved = &worker.launch_spec.resolved;
        let info = worker.announcements.info.to_string();
        let parameters = resolved.steering_parameters(&info).await;
        let parameters = parameters.inspect_err(|error| worker.log(&error.to_string()));
        let Some(message) = self.next.take() else { return };
        let (Some(method), Ok(Some(mut parameters))) = (&resolved.harness.steering, parameters)
        else {
            return (message.report)(false);
        };
        parameters.insert("sessionId".into(), session.into());
        parameters.insert("prompt".into(), json!([{ "type": "text", "text": message.text }]));
        worker.work.show(SessionTraffic::Steering(&message.text));
        self.sent.push((message, requests(worker)));
        self.call = Some((worker.acp.call(method, parameters.into()), None));
    }

    /// The prompt has been answered. A harness can take a message in the last moment of a turn
    /// and then drop it, so one counts only if a model request began after it was sent.
    pub(super) fn conclude(&mut self, worker: &Worker) {
        let is_unanswered = self.call.take().is_some();
        if let Some((late, _)) = self.sent.pop_if(|_| is_unanswered) {
            (late.report)(false);
        }
        for (message, before) in self.sent.drain(..) {
            (message.report)(before.is_none() || requests(worker) > before);
        }
    }
}

async fn is_taken(worker: &Worker, answer: &Result<Value, Value>) -> bool {
    let Ok(result) = answer else { return false };
    let result = worker.redact(&result.to_string());
    let taken = worker.launch_spec.resolved.is_steering_taken(&result).await;
    taken.inspect_err(|error| worker.log(&error.to_string())).unwrap_or(false)
}

/// The model requests of the open prompt. None: they do not pass the gateway.
fn requests(worker: &Worker) -> Option<u32> {
    worker.token.as_ref().map(|token| token.report(None).requests)
}
