//! The keys of capacity-scheduler.xml.

use crate::keys::keys;
use crate::values::{AccessList, Flag, Float, Int, List, Long, Seconds, Text};

pub const PREFIX: &str = "yarn.scheduler.capacity.";

keys! {
    "Capacity Scheduler", read by "the ResourceManager" => Queues;
    CALCULATOR: Text = "yarn.scheduler.capacity.resource-calculator"
        or "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator",
        "The default counts memory alone; `DominantResourceCalculator` counts every resource." => Restart;
    LEGACY_MODE: Flag = "yarn.scheduler.capacity.legacy-queue-mode.enabled" or "true",
        "If false, siblings may mix percentages, weights and absolute amounts.";
    CLUSTER_MAX_APPLICATIONS: Int = "yarn.scheduler.capacity.maximum-applications" or "10000",
        "The most applications in the cluster; further submissions are refused. Queues divide the \
         limit by their capacities.";
    DEFAULT_MAX_APPLICATIONS: Int = "yarn.scheduler.capacity.global-queue-max-application",
        "The default of a queue's `maximum-applications`.";
    DEFAULT_AM_FRACTION: Float = "yarn.scheduler.capacity.maximum-am-resource-percent" or "0.1",
        "The default of a queue's `maximum-am-resource-percent`.";
    DEFAULT_MAX_RUNNING: Int = "yarn.scheduler.capacity.max-parallel-apps",
        "The default of a queue's `max-parallel-apps`.";
    DEFAULT_USER_PERCENT: Float = "yarn.scheduler.capacity.minimum-user-limit-percent" or "100",
        "The default of a queue's `minimum-user-limit-percent`.";
    DEFAULT_USER_FACTOR: Float = "yarn.scheduler.capacity.user-limit-factor" or "1",
        "The default of a queue's `user-limit-factor`.";
    DEFAULT_CREATION_DEPTH: Int = "yarn.scheduler.capacity.auto-queue-creation-v2.maximum-queue-depth" or "2",
        "The default of a queue's `auto-queue-creation-v2.maximum-queue-depth`.";
    EXPIRY: Seconds = "yarn.scheduler.capacity.auto-queue-creation-v2.queue-expiration-time"
        or "300",
        "Under `AutoCreatedQueueDeletionPolicy`, how long an empty queue of \
         `auto-queue-creation-v2` is kept.";
    DEFAULT_USER_RUNNING: Int = "yarn.scheduler.capacity.user.max-parallel-apps",
        "How many applications each user may run at once.";
    USER_RUNNING: Int = "yarn.scheduler.capacity.user.<user>.max-parallel-apps",
        "How many applications this user may run at once.";
    NODE_DELAY: Int = "yarn.scheduler.capacity.node-locality-delay" or "40",
        "Missed scheduling opportunities before a request accepts its rack; -1 means no delay.";
    RACK_DELAY: Int = "yarn.scheduler.capacity.rack-locality-additional-delay" or "-1",
        "Further missed opportunities before a request accepts any node; -1 derives them from the \
         request.";
    KEEP_LOOKING: Flag = "yarn.scheduler.capacity.reservations-continue-look-all-nodes" or "true",
        "Whether a request that has reserved a node may be placed on another node.";
    PLACEMENT_KINDS: List = "yarn.scheduler.queue-placement-rules" or "user-group",
        "`user-group`, `app-name` or both; either enables all mappings.";
    MAPPINGS: List = "yarn.scheduler.capacity.queue-mappings",
        "Rules of the form `u:user:queue` or `g:group:queue`.";
    NAME_MAPPINGS: List = "yarn.scheduler.queue-placement-rules.app-name",
        "Rules of the form `application:queue`, which are tried after `queue-mappings`.";
    MAPPINGS_OVERRIDE: Flag = "yarn.scheduler.capacity.queue-mappings-override.enable" or "false",
        "Whether mappings also apply to applications that name a queue.";
    MAPPING_FORMAT: Text = "yarn.scheduler.capacity.mapping-rule-format" or "legacy",
        "The format of the mapping rules: `legacy` or `json`.";
    MAPPING_JSON: Text = "yarn.scheduler.capacity.mapping-rule-json",
        "The mapping rules in JSON.";
    MAPPING_JSON_FILE: Text = "yarn.scheduler.capacity.mapping-rule-json-file",
        "A file with the mapping rules in JSON, if `mapping-rule-json` is not set.";
    WORKFLOWS: List = "yarn.scheduler.capacity.workflow-priority-mappings",
        "Entries of the form `workflow:queue path:priority`.";
    WORKFLOWS_ENABLED: Flag = "yarn.scheduler.capacity.workflow-priority-mappings-override.enable"
        or "false",
        "Whether `workflow-priority-mappings` applies.";
    WORKFLOW_TAG: Text = "yarn.workflow-id.tag-prefix" or "workflowid:",
        "What precedes a workflow's name in an application's tag.";

    CHILDREN: Text = "yarn.scheduler.capacity.<queue>.queues", "The names of the queue's children.";
    CAPACITY: Text = "yarn.scheduler.capacity.<queue>.capacity",
        "The queue's guarantee: `40` (percent of the parent's), `3w` (a weight), or \
         `[memory=8Gi,vcores=4]`.";
    MAXIMUM: Text = "yarn.scheduler.capacity.<queue>.maximum-capacity",
        "The most that the queue may hold: a percentage of the parent's maximum, or absolute \
         amounts.";
    ZERO_SUM: Flag = "yarn.scheduler.capacity.<queue>.allow-zero-capacity-sum",
        "Whether the children may have no capacity although the queue has some, or the reverse.";
    STATE: Text = "yarn.scheduler.capacity.<queue>.state",
        "The queue's state: `RUNNING` or `STOPPED`. Inherited.";
    ORDERING: Text = "yarn.scheduler.capacity.<queue>.ordering-policy",
        "For a leaf, `fifo` or `fair`. For a parent, `utilization` or `priority-utilization`. For \
         either, `mryarn`, `qknober` or `flex`. Parents inherit it.";
    SIZE_BASED: Flag =
        "yarn.scheduler.capacity.<queue>.ordering-policy.fair.enable-size-based-weight",
        "Under `fair`, whether applications that ask for more are favoured.";
    MRYARN_FLOOR: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.floor",
        "The fraction of its static share that a borrower keeps while it repays; 0.25 if not set.";
    MRYARN_HALF_LIFE: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.half-life",
        "The time in which the ledger forgets half of past use; `24h` if not set, and -1 for \
         never.";
    MRYARN_QUANTUM: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.quantum",
        "How far decisions look ahead; `60s` if not set.";
    MRYARN_MAX_WAIT: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.max-wait",
        "A queue or user that has held nothing for this long goes first; `10m` if not set, and -1 \
         for never.";
    MRYARN_APPLICATION_ORDER: Text =
        "yarn.scheduler.capacity.<queue>.ordering-policy.mryarn.application-order",
        "The order of one user's applications of one priority in a leaf: `fair` if not set, or `fifo`.";
    QKNOBER_KNOB: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.qknober.knob",
        "The fraction of its DRF share that each queue or user is guaranteed; 0.75 if not set.";
    QKNOBER_MAX_WAIT: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.qknober.max-wait",
        "Like `mryarn.max-wait`.";
    QKNOBER_APPLICATION_ORDER: Text =
        "yarn.scheduler.capacity.<queue>.ordering-policy.qknober.application-order",
        "Like `mryarn.application-order`.";
    FLEX_CANDIDATES: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.candidates",
        "The orderings that FLEX chooses from; `drf,qknober:0.75,qknober:0.5,qknober:0,fifo` if \
         not set.";
    FLEX_MAX_LOSS: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.max-loss",
        "The largest fairness loss that FLEX accepts for efficiency; 0.1 if not set.";
    FLEX_MIN_GAIN: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.min-gain",
        "Instead of `max-loss`: the least gain in efficiency over `drf` that FLEX aims for.";
    FLEX_EPOCH: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.epoch",
        "How often FLEX chooses an ordering; `30s` if not set.";
    FLEX_HALF_LIFE: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.half-life",
        "Like `mryarn.half-life`.";
    FLEX_QUANTUM: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.quantum",
        "Like `mryarn.quantum`.";
    FLEX_MAX_WAIT: Text = "yarn.scheduler.capacity.<queue>.ordering-policy.flex.max-wait",
        "Like `mryarn.max-wait`.";
    FLEX_APPLICATION_ORDER: Text =
        "yarn.scheduler.capacity.<queue>.ordering-policy.flex.application-order",
        "Like `mryarn.application-order`.";
    PRIORITY: Int = "yarn.scheduler.capacity.<queue>.priority",
        "The queue's rank among its siblings under `priority-utilization`.";
    USER_PERCENT: Float = "yarn.scheduler.capacity.<queue>.minimum-user-limit-percent",
        "The percentage of a leaf below which a user's limit does not fall.";
    USER_FACTOR: Float = "yarn.scheduler.capacity.<queue>.user-limit-factor",
        "How many times the leaf's guarantee one user may hold; -1 for no limit.";
    USER_WEIGHT: Float = "yarn.scheduler.capacity.<queue>.user-settings.<user>.weight",
        "The weight that scales one user's limit. Inherited.";
    AM_FRACTION: Float = "yarn.scheduler.capacity.<queue>.maximum-am-resource-percent",
        "The fraction of a leaf that ApplicationMasters may hold.";
    APPLICATIONS: Int = "yarn.scheduler.capacity.<queue>.maximum-applications",
        "The most applications in a leaf; further submissions are refused.";
    RUNNING: Int = "yarn.scheduler.capacity.<queue>.max-parallel-apps",
        "How many applications may run in the queue at once; the others wait.";
    MAX_ALLOCATION: Text = "yarn.scheduler.capacity.<queue>.maximum-allocation",
        "The largest container, as in `memory-mb=4G,vcores=2`. Inherited.";
    MAX_ALLOCATION_MB: Int = "yarn.scheduler.capacity.<queue>.maximum-allocation-mb",
        "The largest container's memory, in MB. Inherited.";
    MAX_ALLOCATION_VCORES: Int = "yarn.scheduler.capacity.<queue>.maximum-allocation-vcores",
        "The largest container's vcores. Inherited.";
    DEFAULT_PRIORITY: Int = "yarn.scheduler.capacity.<queue>.default-application-priority",
        "The priority of a leaf's applications that ask for none.";
    MAXIMUM_LIFETIME: Long = "yarn.scheduler.capacity.<queue>.maximum-application-lifetime",
        "Seconds after which an application is killed. Inherited.";
    DEFAULT_LIFETIME: Long = "yarn.scheduler.capacity.<queue>.default-application-lifetime",
        "The lifetime in seconds of applications that ask for none.";
    SUBMIT_ACL: AccessList = "yarn.scheduler.capacity.<queue>.acl_submit_applications",
        "Who may submit to the queue and its descendants. The root's default is everyone.";
    ADMINISTER_ACL: AccessList = "yarn.scheduler.capacity.<queue>.acl_administer_queue",
        "Who may submit, kill, move and view applications in the queue and its descendants. The \
         root's default is everyone.";
    PRIORITY_ACL: Text = "yarn.scheduler.capacity.<queue>.acl_application_max_priority",
        "For a leaf, brackets such as `[user=ann group=ops max_priority=5 default_priority=2]`.";
    NO_PREEMPTION: Flag = "yarn.scheduler.capacity.<queue>.disable_preemption",
        "Whether the queue's containers are exempt from preemption. Inherited.";
    NO_INTRA_QUEUE_PREEMPTION: Flag =
        "yarn.scheduler.capacity.<queue>.intra-queue-preemption.disable_preemption",
        "Whether the queue is exempt from preemption between its own applications. Inherited.";
    LABELS: Text = "yarn.scheduler.capacity.<queue>.accessible-node-labels",
        "The labels that the queue may use; `*` for all, a space for none. Inherited.";
    DEFAULT_LABEL: Text = "yarn.scheduler.capacity.<queue>.default-node-label-expression",
        "The label of requests that name none.";
    LABEL_CAPACITY: Text =
        "yarn.scheduler.capacity.<queue>.accessible-node-labels.<label>.capacity",
        "Like `capacity`, for the nodes with that label.";
    LABEL_MAXIMUM: Text =
        "yarn.scheduler.capacity.<queue>.accessible-node-labels.<label>.maximum-capacity",
        "Like `maximum-capacity`, for the nodes with that label.";
    LABEL_AM_FRACTION: Float =
        "yarn.scheduler.capacity.<queue>.accessible-node-labels.<label>.maximum-am-resource-percent",
        "Like `maximum-am-resource-percent`, for the nodes with that label.";
    MANAGED: Flag = "yarn.scheduler.capacity.<queue>.auto-create-child-queue.enabled",
        "Makes the queue a managed parent, which auto-creates leaves with the keys under \
         `<queue>.leaf-queue-template`.";
    MANAGED_QUEUES: Int = "yarn.scheduler.capacity.<queue>.auto-create-child-queue.max-queues",
        "How many leaves a managed parent may auto-create; 1000 if not set.";
    MANAGED_REFUSES: Flag =
        "yarn.scheduler.capacity.<queue>.auto-create-child-queue.fail-on-exceeding-parent-capacity",
        "Whether a managed parent refuses a new leaf for which no capacity is left.";
    MANAGED_POLICY: Text =
        "yarn.scheduler.capacity.<queue>.auto-create-child-queue.management-policy",
        "Must be Hadoop's `GuaranteedOrZeroCapacityOverTimePolicy`.";
    FLEXIBLE: Flag = "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.enabled",
        "Lets the queue auto-create leaves and parents, with the keys under \
         `<queue>.auto-queue-creation-v2` `.template`, `.leaf-template` and `.parent-template`.";
    FLEXIBLE_QUEUES: Int = "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.max-queues",
        "How many children such a queue may have; 1000 if not set.";
    FLEXIBLE_DEPTH: Int =
        "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.maximum-queue-depth",
        "How many levels of queues may be auto-created beneath the queue.";
    REMOVABLE: Flag =
        "yarn.scheduler.capacity.<queue>.auto-queue-creation-v2.queue-auto-removal.enable",
        "In a template: whether empty auto-created queues are removed.";
}
