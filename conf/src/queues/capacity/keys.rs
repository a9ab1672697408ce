//! The keys of capacity-scheduler.xml.

use crate::keys::keys;
use crate::values::{AccessList, Flag, Float, Int, List, Long, Seconds, Text};

pub const PREFIX: &str = "yarn.scheduler.capacity.";

keys! {
    "Capacity Scheduler", read by "ResourceManager" => Queues;
    CALCULATOR: Text = "yarn.scheduler.capacity.resource-calculator"
        or "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator",
        "The default counts memory alone; `DominantResourceCalculator` counts every resource." => Restart;
    LEGACY_MODE: Flag = "yarn.scheduler.capacity.legacy-queue-mode.enabled" or "true",
        "If false, siblings may mix percentages, weights and absolute amounts.";
    CLUSTER_MAX_APPLICATIONS: Int = "yarn.scheduler.capacity.maximum-applications" or "10000",
        "Submissions beyond this are refused. Queues divide it by their capacities.";
    DEFAULT_MAX_APPLICATIONS: Int = "yarn.scheduler.capacity.global-queue-max-application",
        "The default of a queue's `maximum-applications`.";
    DEFAULT_AM_FRACTION: Float = "yarn.scheduler.capacity.maximum-am-resource-percent" or "0.1",
        "The default of the queue's key.";
    DEFAULT_MAX_RUNNING: Int = "yarn.scheduler.capacity.max-parallel-apps",
        "The default of the queue's key.";
    DEFAULT_USER_PERCENT: Float = "yarn.scheduler.capacity.minimum-user-limit-percent" or "100",
        "The default of the queue's key.";
    DEFAULT_USER_FACTOR: Float = "yarn.scheduler.capacity.user-limit-factor" or "1",
        "The default of the queue's key.";
    DEFAULT_CREATION_DEPTH: Int = "yarn.scheduler.capacity.auto-queue-creation-v2.maximum-queue-depth" or "2",
        "The default of the queue's key.";
    EXPIRY: Seconds = "yarn.scheduler.capacity.auto-queue-creation-v2.queue-expiration-time"
        or "300", "Under `AutoCreatedQueueDeletionPolicy`, how long an empty flexible queue stays.";
    DEFAULT_USER_RUNNING: Int = "yarn.scheduler.capacity.user.max-parallel-apps",
        "How many applications each user may run at once.";
    USER_RUNNING: Int = "yarn.scheduler.capacity.user.<user>.max-parallel-apps",
        "The same for one user.";
    NODE_DELAY: Int = "yarn.scheduler.capacity.node-locality-delay" or "40",
        "Missed offers before a request takes its rack; -1 for no wait.";
    RACK_DELAY: Int = "yarn.scheduler.capacity.rack-locality-additional-delay" or "-1",
        "Further offers before it takes any node; -1 works them out from the request.";
    KEEP_LOOKING: Flag = "yarn.scheduler.capacity.reservations-continue-look-all-nodes" or "true",
        "Whether a request that has reserved a node may take room on another.";
    PLACEMENT_KINDS: List = "yarn.scheduler.queue-placement-rules" or "user-group",
        "`user-group`, `app-name` or both; either turns all mappings on.";
    MAPPINGS: List = "yarn.scheduler.capacity.queue-mappings",
        "Rules of the form `u:user:queue` or `g:group:queue`.";
    NAME_MAPPINGS: List = "yarn.scheduler.queue-placement-rules.app-name",
        "Rules of the form `application:queue`, tried after those.";
    MAPPINGS_OVERRIDE: Flag = "yarn.scheduler.capacity.queue-mappings-override.enable" or "false",
        "Whether mappings apply to applications that name a queue, too.";
    MAPPING_FORMAT: Text = "yarn.scheduler.capacity.mapping-rule-format" or "legacy",
        "`legacy` or `json`.";
    MAPPING_JSON: Text = "yarn.scheduler.capacity.mapping-rule-json", "The JSON rules.";
    MAPPING_JSON_FILE: Text = "yarn.scheduler.capacity.mapping-rule-json-file",
        "A file with the JSON rules, if they are not given in place.";
    WORKFLOWS: List = "yarn.scheduler.capacity.workflow-priority-mappings",
        "Entries of the form `workflow:queue path:priority`.";
    WORKFLOWS_ENABLED: Flag = "yarn.scheduler.capacity.workflow-priority-mappings-override.enable"
        or "false", "Whether those entries apply.";
    WORKFLOW_TAG: Text = "yarn.workflow-id.tag-prefix" or "workflowid:",
        "What precedes a workflow's name in an application's tag.";

    CHILDREN: Text = "yarn.scheduler.capacity.<queue>.queues", "The names of the queue's children.";
    CAPACITY: Text = "yarn.scheduler.capacity.<queue>.capacity",
        "Its guarantee: `40` (percent of the parent's), `3w`, or `[memory=8Gi,vcores=4]`.";
    MAXIMUM: Text = "yarn.scheduler.capacity.<queue>.maximum-capacity",
        "The most it may hold: percent of the parent's maximum, or absolute.";
    ZERO_SUM: Flag = "yarn.scheduler.capacity.<queue>.allow-zero-capacity-sum",
        "Lets children have no capacity although the queue has, or the reverse.";
    STATE: Text = "yarn.scheduler.capacity.<queue>.state",
        "`RUNNING` or `STOPPED`. Inherited.";
    ORDERING: Text = "yarn.scheduler.capacity.<queue>.ordering-policy",
        "For a leaf, `fifo` or `fair`. For a parent, `utilization` or `priority-utilization`. For \
         either, `mryarn`, `qknober` or `flex`. Parents inherit it.";
    SIZE_BASED: Flag =
        "yarn.scheduler.capacity.<queue>.ordering-policy.fair.enable-size-based-weight",
        "Under `fair`, favours applications that ask for more.";
    MRYARN_FLOOR: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.floor",
        "The fraction of its partition that a borrower keeps while it repays; 0.25 if not set.";
    MRYARN_HALF_LIFE: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.half-life",
        "How soon the ledger forgets half; `24h` if not set, and -1 for never.";
    MRYARN_QUANTUM: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.quantum",
        "How far decisions look ahead; `60s` if not set.";
    MRYARN_MAX_WAIT: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.max-wait",
        "Whoever has held nothing for this long goes first; `10m` if not set, and -1 for never.";
    MRYARN_APPLICATION_ORDER: Text =
        "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.application-order",
        "The order of one user's applications of one priority in a leaf: `fair` if not set, or `fifo`.";
    QKNOBER_KNOB: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.qknober.knob",
        "The fraction of its DRF share that each is guaranteed; 0.75 if not set.";
    QKNOBER_MAX_WAIT: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.qknober.max-wait",
        "As under `mryarn`.";
    QKNOBER_APPLICATION_ORDER: Text =
        "yarn.scheduler.capacity.<queue>.ordering-policy.qknober.application-order",
        "As under `mryarn`.";
    FLEX_CANDIDATES: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.candidates",
        "What it chooses from; `drf,qknober:0.75,qknober:0.5,qknober:0,fifo` if not set.";
    FLEX_MAX_LOSS: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.max-loss",
        "The fairness loss that efficiency may cost; 0.1 if not set.";
    FLEX_MIN_GAIN: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.min-gain",
        "Instead of `max-loss`: how much more efficient than `drf` it is to be.";
    FLEX_EPOCH: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.epoch",
        "How often it chooses; `30s` if not set.";
    FLEX_HALF_LIFE: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.half-life",
        "As under `mryarn`.";
    FLEX_QUANTUM: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.quantum",
        "Likewise.";
    FLEX_MAX_WAIT: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.max-wait",
        "Likewise.";
    FLEX_APPLICATION_ORDER: Text =
        "yarn.scheduler.capacity.<queue>.ordering-policy.flex.application-order",
        "As under `mryarn`.";
    PRIORITY: Int = "yarn.scheduler.capacity.<queue>.priority",
        "Its rank among siblings under `priority-utilization`.";
    USER_PERCENT: Float = "yarn.scheduler.capacity.<queue>.minimum-user-limit-percent",
        "The part of a leaf below which a user's limit does not fall.";
    USER_FACTOR: Float = "yarn.scheduler.capacity.<queue>.user-limit-factor",
        "How many times the leaf's guarantee one user may hold; -1 for no limit.";
    USER_WEIGHT: Float = "yarn.scheduler.capacity.<queue>.user-settings.<user>.weight",
        "Scales one user's limit. Inherited.";
    AM_FRACTION: Float = "yarn.scheduler.capacity.<queue>.maximum-am-resource-percent",
        "The fraction of a leaf that application masters may hold.";
    APPLICATIONS: Int = "yarn.scheduler.capacity.<queue>.maximum-applications",
        "Submissions to a leaf beyond this are refused.";
    RUNNING: Int = "yarn.scheduler.capacity.<queue>.max-parallel-apps",
        "Applications beyond this wait.";
    MAX_ALLOCATION: Text = "yarn.scheduler.capacity.<queue>.maximum-allocation",
        "The largest container, as in `memory-mb=4G,vcores=2`. Inherited.";
    MAX_ALLOCATION_MB: Int = "yarn.scheduler.capacity.<queue>.maximum-allocation-mb",
        "The same for memory alone.";
    MAX_ALLOCATION_VCORES: Int = "yarn.scheduler.capacity.<queue>.maximum-allocation-vcores",
        "The same for vcores alone.";
    DEFAULT_PRIORITY: Int = "yarn.scheduler.capacity.<queue>.default-application-priority",
        "The priority of a leaf's applications that ask for none.";
    MAXIMUM_LIFETIME: Long = "yarn.scheduler.capacity.<queue>.maximum-application-lifetime",
        "Seconds after which an application is killed. Inherited.";
    DEFAULT_LIFETIME: Long = "yarn.scheduler.capacity.<queue>.default-application-lifetime",
        "The same for applications that ask for no lifetime.";
    SUBMIT_ACL: AccessList = "yarn.scheduler.capacity.<queue>.acl_submit_applications",
        "Who may submit here and beneath. The root's default is everyone.";
    ADMINISTER_ACL: AccessList = "yarn.scheduler.capacity.<queue>.acl_administer_queue",
        "Who may also kill, move and view applications there. Likewise.";
    PRIORITY_ACL: Text = "yarn.scheduler.capacity.<queue>.acl_application_max_priority",
        "For a leaf, brackets such as `[user=ann group=ops max_priority=5 default_priority=2]`.";
    NO_PREEMPTION: Flag = "yarn.scheduler.capacity.<queue>.disable_preemption",
        "Spares the queue's containers. Inherited.";
    NO_INTRA_QUEUE_PREEMPTION: Flag =
        "yarn.scheduler.capacity.<queue>.intra-queue-preemption.disable_preemption",
        "Turns off preemption within the queue. Inherited.";
    LABELS: Text = "yarn.scheduler.capacity.<queue>.accessible-node-labels",
        "The labels that it may use; `*` for all, a space for none. Inherited.";
    DEFAULT_LABEL: Text = "yarn.scheduler.capacity.<queue>.default-node-label-expression",
        "The label of requests that name none.";
    LABEL_CAPACITY: Text =
        "yarn.scheduler.capacity.<queue>.accessible-node-labels.<label>.capacity",
        "As `capacity`, on the nodes with that label.";
    LABEL_MAXIMUM: Text =
        "yarn.scheduler.capacity.<queue>.accessible-node-labels.<label>.maximum-capacity",
        "As `maximum-capacity`, likewise.";
    LABEL_AM_FRACTION: Float =
        "yarn.scheduler.capacity.<queue>.accessible-node-labels.<label>.maximum-am-resource-percent",
        "As `maximum-am-resource-percent`, likewise.";
    MANAGED: Flag = "yarn.scheduler.capacity.<queue>.auto-create-child-queue.enabled",
        "Makes leaves on demand, with the keys under `<queue>.leaf-queue-template`.";
    MANAGED_QUEUES: Int = "yarn.scheduler.capacity.<queue>.auto-create-child-queue.max-queues",
        "How many; 1000 if not set.";
    MANAGED_REFUSES: Flag =
        "yarn.scheduler.capacity.<queue>.auto-create-child-queue.fail-on-exceeding-parent-capacity",
        "Refuses a new leaf for which no capacity is left.";
    MANAGED_POLICY: Text =
        "yarn.scheduler.capacity.<queue>.auto-create-child-queue.management-policy",
        "Must be Hadoop's `GuaranteedOrZeroCapacityOverTimePolicy`.";
    FLEXIBLE: Flag = "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.enabled",
        "Makes leaves and parents on demand, with the keys under `<queue>.auto-queue-creation-v2` \
         `.template`, `.leaf-template` and `.parent-template`.";
    FLEXIBLE_QUEUES: Int = "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.max-queues",
        "How many children it may have; 1000 if not set.";
    FLEXIBLE_DEPTH: Int =
        "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.maximum-queue-depth",
        "How many levels may be made beneath it.";
    REMOVABLE: Flag =
        "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.queue-auto-removal.enable",
        "In a template, false keeps empty queues.";
}
