//! The heap, and flags for an image that has no switches for them.

use super::Variables;
use crd_types::minikura::{Hosting, Jvm, JvmFlags, default_memory_limit};
use operator_kit::{Notes, decode::given};

/// Upstream's, for either kind, when there is no `jvm` at all.
const PERCENT_IF_UNSET: i32 = 60;
const SMALLEST_HEAP: i64 = 256;
const LARGE_HEAP: i64 = 12 * 1024;

const COLLECTOR: &str = "+UseG1GC +ParallelRefProcEnabled MaxGCPauseMillis=200 +UnlockExperimentalVMOptions \
    +DisableExplicitGC +AlwaysPreTouch G1HeapWastePercent=5 G1MixedGCLiveThresholdPercent=90 SurvivorRatio=32 \
    +PerfDisableSharedMem MaxTenuringThreshold=1";
const AIKAR: &str = "G1NewSizePercent=30 G1MaxNewSizePercent=40 G1HeapRegionSize=8M G1ReservePercent=20 \
    InitiatingHeapOccupancyPercent=15 G1MixedGCCountTarget=4 G1RSetUpdatingPauseTimePercent=5";
const AIKAR_LARGE: &str = "G1NewSizePercent=40 G1MaxNewSizePercent=50 G1HeapRegionSize=16M G1ReservePercent=15 \
    InitiatingHeapOccupancyPercent=20 G1MixedGCCountTarget=4 G1RSetUpdatingPauseTimePercent=5";
/// Without those that only one kind of CPU or some of Java 17, 21 and 25 take, as neither is known here.
const MEOWICE: &str = "G1NewSizePercent=28 G1MaxNewSizePercent=50 G1HeapRegionSize=16M G1ReservePercent=15 \
    InitiatingHeapOccupancyPercent=20 G1MixedGCCountTarget=3 G1RSetUpdatingPauseTimePercent=0 \
    +UnlockDiagnosticVMOptions G1SATBBufferEnqueueingThresholdPercent=30 G1ConcMarkStepDurationMillis=5 +UseNUMA \
    -DontCompileHugeMethods MaxNodeLimit=240000 NodeLimitFudgeFactor=8000 ReservedCodeCacheSize=400M \
    NonNMethodCodeHeapSize=12M ProfiledCodeHeapSize=194M NonProfiledCodeHeapSize=194M NmethodSweepActivity=1 \
    +UseFastUnorderedTimeStamps +UseCriticalJavaThreadPriority AllocatePrefetchStyle=3 +AlwaysActAsServerClassMachine \
    +UseTransparentHugePages LargePageSizeInBytes=2M +UseLargePages +UseStringDeduplication +UseAES \
    +UseAESIntrinsics +UseFMA +UseLoopPredicate +RangeCheckElimination +OptimizeStringConcat +UseThreadPriorities \
    +OmitStackTraceInFastThrow +RewriteBytecodes +RewriteFrequentPairs +UseFPUForSpilling +UseVectorCmov \
    +UseXMMForArrayCopy +EliminateLocks +DoEscapeAnalysis +AlignVector +OptimizeFill +EnableVectorSupport \
    +UseCharacterCompareIntrinsics +UseCopySignIntrinsic +UseVectorStubs";

pub struct Java {
    /// In MiB.
    heap: i64,
    flags: JvmFlags,
}

impl Java {
    pub fn plan<const DEFAULT: i32>(
        jvm: Option<&Jvm<DEFAULT>>,
        hosting: &Hosting,
        notes: &mut Notes,
    ) -> Self {
        let limit =
            i64::from(hosting.resources.as_ref().map_or(default_memory_limit(), |it| it.memory_limit));
        let percent = jvm.map_or(PERCENT_IF_UNSET, |jvm| jvm.heap_percent);
        let (asked, most) = (SMALLEST_HEAP.max(limit * i64::from(percent) / 100), largest_heap(limit));
        let options = jvm.and_then(|jvm| jvm.flags.opts.as_deref()).unwrap_or_default().split_whitespace();
        let in_options =
            options.filter_map(|option| option.strip_prefix("-Xmx")).next_back().map(|size| ("-Xmx", size));
        let in_variables = ["MAX_MEMORY", "MEMORY"]
            .into_iter()
            .find_map(|name| Some((name, Variables::users(hosting, name)?)));
        let users = in_options.or(in_variables);
        match users {
            Some((name, text)) if mebibytes(text).is_some_and(|heap| heap > most) => notes.remark(format!(
                "Your {name} leaves the JVM too little of the limit of {limit} MiB, so it may be killed. \
                 At most {most}M is safe."
            )),
            None if asked > most => notes.remark(format!(
                "The heap is {most} MiB rather than {asked}, to leave the JVM room below the limit of {limit}."
            )),
            _ => {}
        }
        let (heap, mut flags) = (asked.min(most), jvm.map(|jvm| jvm.flags.clone()).unwrap_or_default());
        let actual = users.and_then(|(_, text)| mebibytes(text)).unwrap_or(heap);
        // Java refuses SurvivorRatio=32 on a heap of fewer than 32 regions.
        for (field, switch, least) in [
            ("useAikarFlags", &mut flags.use_aikar_flags, 256),
            ("useMeowIceFlags", &mut flags.use_meow_ice_flags, 512),
        ] {
            if actual < least && switch.take() == Some(true) {
                let why = format!(
                    "Java takes these flags only with a heap of {least} MiB or more, and this one has {actual}"
                );
                notes.ignore(format!("spec.jvm.{field}"), why);
            }
        }
        Self { heap, flags }
    }

    pub fn set(&self, variables: &mut Variables) {
        let switch = |is_on: Option<bool>| (is_on == Some(true)).then_some("true");
        variables.set("MEMORY", format!("{}M", self.heap));
        variables.set_given("JVM_OPTS", given(self.flags.opts.as_ref()).map(|opts| opts.replace('\r', "")));
        variables.set_given("USE_AIKAR_FLAGS", switch(self.flags.use_aikar_flags));
        variables.set_given("USE_MEOWICE_FLAGS", switch(self.flags.use_meow_ice_flags));
    }

    /// What the switches stand for.
    pub fn spelt_out(&self) -> Option<String> {
        let tuning = match (self.flags.use_meow_ice_flags, self.flags.use_aikar_flags) {
            (Some(true), _) => MEOWICE,
            (_, Some(true)) if self.heap >= LARGE_HEAP => AIKAR_LARGE,
            (_, Some(true)) => AIKAR,
            _ => return None,
        };
        let flags = [COLLECTOR, tuning].into_iter().flat_map(str::split_whitespace);
        Some(flags.map(|flag| format!("-XX:{flag}")).collect::<Vec<_>>().join(" "))
    }
}

/// Classes, threads, compiled code and buffers live outside the heap.
fn largest_heap(limit: i64) -> i64 {
    (limit - (limit / 5).clamp(192, 2048)).max(limit / 2)
}

fn mebibytes(text: &str) -> Option<i64> {
    let text = text.to_uppercase();
    let in_unit = |unit, size| text.strip_suffix(unit)?.parse::<i64>().ok()?.checked_mul(size);
    in_unit('M', 1).or_else(|| in_unit('G', 1024))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosting::fixtures::server;
    use serde_json::json;

    #[test]
    fn the_heap_is_upstreams_unless_that_leaves_no_room() {
        for (limit, percent, heap, is_cut) in [
            (2048, 60, 1228, false),
            (1024, 80, 819, false),
            (2048, 1, 256, false),
            (2048, 100, 1639, true),
            (256, 60, 128, true),
            (32768, 90, 29491, false),
            (i32::MAX, 100, i64::from(i32::MAX) - 2048, true),
        ] {
            let spec =
                server("a", json!({"resources": {"memoryLimitMB": limit}, "jvm": {"heapPercent": percent}}))
                    .spec;
            let mut notes = Notes::default();
            let java = Java::plan(spec.jvm.as_ref(), &spec.hosting, &mut notes);
            assert_eq!((java.heap, !notes.remarks.is_empty()), (heap, is_cut), "{percent}% of {limit}");
        }
    }
}
