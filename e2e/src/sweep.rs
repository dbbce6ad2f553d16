//! The fault sweep: disturbs each write of create, update and delete in turn, and requires the same end.

use crate::{
    Fault, Rig, Subject, eventually,
    snapshot::{Snapshot, objects},
};
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};

const RUNS_AT_ONCE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Create,
    Update,
    Delete,
}

const STEPS: [Step; 3] = [Step::Create, Step::Update, Step::Delete];

#[derive(Debug)]
struct Case {
    step: Step,
    write: String,
    /// How many writes of the same title come before it in the step.
    skip: usize,
    fault: Fault,
    must_strike: bool,
}

/// The writes of each step, and the state after it.
async fn undisturbed(subject: &Subject) -> Result<Vec<(Vec<String>, Snapshot)>> {
    let (rig, mut steps) = (Rig::running(subject).await?, Vec::new());
    for step in STEPS {
        step.begin(&rig).await?;
        eventually(async || step.is_done(&rig).await).await?;
        let mut writes = rig.operator.proxy.take_writes();
        writes.retain(|write| !write.ends_with("/events"));
        steps.push((writes, Snapshot::take(&rig).await?));
    }
    rig.finish().map(|()| steps)
}

pub async fn run(subject: &Subject) -> Result<()> {
    // A write that only one of two runs makes came from a race, and need not come again.
    let (steps, again) = futures::future::try_join(undisturbed(subject), undisturbed(subject)).await?;
    let mut cases = Vec::new();
    for (step, ((writes, end), (writes_again, end_again))) in STEPS.into_iter().zip(steps.iter().zip(&again))
    {
        end_again.must_equal(end).context("two undisturbed runs end differently")?;
        for (index, write) in writes.iter().enumerate() {
            let skip = writes[..index].iter().filter(|earlier| *earlier == write).count();
            let must_strike = skip == 0 && writes_again.contains(write);
            let faults = [Fault::CutAfter, Fault::Refuse, Fault::LoseReply];
            cases.extend(faults.map(|fault| Case { step, write: write.clone(), skip, fault, must_strike }));
        }
    }
    ensure!(!cases.is_empty(), "the undisturbed run made no write");

    let runs = futures::stream::iter(&cases).map(async |case| {
        disturb(subject, case, &steps[case.step as usize].1).await.with_context(|| format!("{case:?}"))
    });
    let struck: Vec<bool> = runs.buffer_unordered(RUNS_AT_ONCE).try_collect().await?;
    println!("{} of {} faults struck", struck.iter().filter(|struck| **struck).count(), cases.len());
    Ok(())
}

/// Returns whether the fault struck. How often a write is repeated can depend on timing.
async fn disturb(subject: &Subject, case: &Case, expected: &Snapshot) -> Result<bool> {
    let mut rig = Rig::running(subject).await?;
    for step in STEPS.into_iter().take_while(|step| *step != case.step) {
        step.begin(&rig).await?;
        eventually(async || step.is_done(&rig).await).await?;
    }
    rig.operator.proxy.arm(&case.write, case.skip, case.fault);
    case.step.begin(&rig).await?;
    let is_cut = |rig: &Rig| rig.operator.proxy.is_cut();
    eventually(async || if is_cut(&rig) { Ok(()) } else { case.step.is_done(&rig).await }).await?;
    let struck = rig.operator.proxy.disarm();
    ensure!(struck || !case.must_strike, "the write was never made");
    if struck && case.fault == Fault::CutAfter {
        eventually(async || is_cut(&rig).then_some(()).context("the write has not returned")).await?;
        rig.operator.start(&[]).await?;
    }
    eventually(async || case.step.is_done(&rig).await).await?;
    rig.converge_to(expected).await?;
    rig.finish().map(|()| struck)
}

impl Step {
    async fn begin(self, rig: &Rig) -> Result<()> {
        match self {
            Self::Create => rig.create(&rig.subject.object).await.map(drop),
            Self::Update => rig.set_spec(&rig.id, &rig.subject.edited_spec).await,
            Self::Delete => rig.delete(&rig.id).await,
        }
    }

    async fn is_done(self, rig: &Rig) -> Result<()> {
        if self != Self::Delete {
            return rig.has_reason(&rig.id, rig.subject.settled).await.map(drop);
        }
        for (id, object) in objects(rig).await? {
            ensure!(id != rig.id && object["metadata"]["ownerReferences"].is_null(), "{id} is still there");
        }
        Ok(())
    }
}
