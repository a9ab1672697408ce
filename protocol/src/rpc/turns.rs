//! How several ports share a task.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::{unconstrained, yield_now};

const SLICE: Duration = Duration::from_micros(50);

/// A board, whatever its service.
pub trait Turns: Send {
    /// Begins no call after `slice`, and says whether it wants another turn. If not, `context` is
    /// woken when it does.
    fn take_turn(&mut self, context: &mut Context<'_>, slice: Duration) -> io::Result<bool>;
}

/// Each round goes in the order of `boards`. With a task for each, Tokio would begin with the one
/// that was woken last, and give one that had just yielded a second turn.
pub async fn take_turns(mut boards: Vec<Box<dyn Turns>>) -> io::Result<Infallible> {
    loop {
        let round = poll_fn(|context| {
            let (began, mut wants_more) = (Instant::now(), false);
            for board in &mut boards {
                // Else a port whose calls are brief would fall behind one whose calls are long.
                wants_more |= board.take_turn(context, began.elapsed().max(SLICE))?;
            }
            if wants_more { Poll::Ready(io::Result::Ok(())) } else { Poll::Pending }
        });
        // Tokio's budget is meant for one conversation, and would run out amid these.
        unconstrained(round).await?;
        yield_now().await;
    }
}

/// Each of `loops` is first in turn, since the first may use up Tokio's budget for all of them.
pub async fn rotate(mut loops: Vec<BoxFuture<'static, Infallible>>) -> Infallible {
    poll_fn(|context| {
        for endless in &mut loops {
            let Poll::Pending = endless.poll_unpin(context);
        }
        loops.rotate_left(1);
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tokio::sync::mpsc::unbounded_channel;
    use tokio::task::coop::consume_budget;

    use super::*;

    const LONG_CALL: Duration = Duration::from_millis(1);

    /// Notes its name and slice at each turn, and fails at its last.
    struct Player {
        name: char,
        is_busy: bool,
        turns_left: u32,
        log: Arc<Mutex<Vec<(char, Duration)>>>,
    }

    impl Turns for Player {
        fn take_turn(&mut self, _: &mut Context<'_>, slice: Duration) -> io::Result<bool> {
            self.log.lock().unwrap().push((self.name, slice));
            std::thread::sleep(LONG_CALL);
            self.turns_left -= 1;
            if self.turns_left == 0 { Err(io::ErrorKind::Other.into()) } else { Ok(self.is_busy) }
        }
    }

    #[tokio::test]
    async fn boards_go_in_order_and_the_second_gets_as_long_as_the_first_took() {
        for busy in ['a', 'b'] {
            let log = Arc::default();
            let boards = ['a', 'b'].map(|name| -> Box<dyn Turns> {
                let log = Arc::clone(&log);
                Box::new(Player { name, is_busy: name == busy, turns_left: 4, log })
            });
            take_turns(boards.into()).await.unwrap_err();
            let log = log.lock().unwrap();
            assert_eq!(String::from_iter(log.iter().map(|turn| turn.0)), "abababa");
            assert!(log.iter().all(|&(name, slice)| name == 'a' || slice >= LONG_CALL), "{log:?}");
        }
    }

    #[tokio::test]
    async fn a_loop_that_is_always_busy_leaves_room_for_the_next() {
        let (steps, mut taken) = unbounded_channel();
        let loops = ['a', 'b'].map(|name| {
            let steps = steps.clone();
            let endless = async move {
                loop {
                    consume_budget().await;
                    let _ = steps.send(name);
                }
            };
            endless.boxed()
        });
        tokio::spawn(rotate(loops.into()));
        let mut order = String::new();
        while order.len() < 1000 {
            order.push(taken.recv().await.unwrap());
        }
        assert!(order.matches('b').count() > 400, "{order}");
    }
}
