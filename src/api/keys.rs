//! Labels, annotations and finalizers. Migrations in flight store these, so they never change.

/// Every key of ours starts with this.
pub const PREFIX: &str = "reselect.io/";

/// Finalizer that keeps a migration until it has been finished or undone.
pub const MIGRATION_FINALIZER: &str = "reselect.io/finish";
/// Finalizer that keeps a deleted workload's name reserved during a hand-over.
pub const HOLD_FINALIZER: &str = "reselect.io/hold";
/// Finalizer that keeps a successor in sight until status says that it was created.
pub const SWAP_FINALIZER: &str = "reselect.io/swap";

/// Label on whatever a migration has made or taken charge of. The value is its token.
pub const MIGRATION: &str = "reselect.io/migration";
/// Label on a ReplicaSet that already has a target's labels. The value is the target's index.
pub const TARGET: &str = "reselect.io/target";
/// Label on a ReplicaSet of a merge. The value is the index of its source, unless that is the first.
pub const SOURCE: &str = "reselect.io/source";
/// Label shared by old and new pods, so that one selector can cover both. The value is the token.
pub const BRIDGE: &str = "reselect.io/bridge";
/// Label on a Service. It is copied to the EndpointSlices, which shows that a write was seen.
pub const MARKER: &str = "reselect.io/marker";
/// Label on a replacement Deployment: a digest of the pod template it was given.
pub const TEMPLATE: &str = "reselect.io/template";

/// Label on a ConfigMap that holds a migration: the kind that it stands for.
pub const STORES: &str = "reselect.io/stores";
/// Label on a source of such a migration, which keeps an operator's off it. The value is the token.
pub const LOCKED: &str = "reselect.io/locked";

/// Annotation on that ConfigMap: the migration's generation.
pub const GENERATION: &str = "reselect.io/generation";
/// Annotation that a user writes: the rules of `reselect audit` that are to leave the object alone.
pub const AUDIT_IGNORE: &str = "reselect.io/audit-ignore";
/// Annotation on each object of a chart's hook, and on its migrations: the release's name.
pub const HOOK: &str = "reselect.io/hook";
/// Annotation on a snapshot: the name of its migration.
pub const MIGRATION_NAME: &str = "reselect.io/migration-name";
/// Annotation on a gated ReplicaSet: the priority class to restore, empty for none.
pub const PRIORITY_CLASS: &str = "reselect.io/priority-class";
/// Annotation on a migration that a command-line process runs: its id and when its lease lapses.
pub const RUNNER: &str = "reselect.io/runner";
/// Annotation on a migration of a release that spans namespaces: the release's id in each, as `NAMESPACE/ID,...`.
pub const RELEASE_PARTS: &str = "reselect.io/release-parts";
/// Annotation on the dry run of a migration that asks whether the guard is installed.
pub const GUARD_PROBE: &str = "reselect.io/guard-probe";

/// Label that opts a namespace in, annotation that opts an object out, and label on a migration
/// that the webhook made.
pub const AUTOMATIC: &str = "reselect.io/automatic";
/// Label on an automatic migration: a digest of its workload's kind and name.
pub const WORKLOAD: &str = "reselect.io/workload";
/// Annotation on an automatic migration: the user whose update caused it.
pub const REQUESTED_BY: &str = "reselect.io/requested-by";
/// Annotation on an automatic migration: the workload's resourceVersion in that update.
pub const REQUESTED_VERSION: &str = "reselect.io/requested-version";
/// Label on the record of a pin, with the value `true`, or of a refusal that pins must outlast.
pub const PIN_RECORD: &str = "reselect.io/held-service";
/// Start of the pod label that a pinned dependent selects. The pin's token follows. The pin's record has an
/// annotation of the same key, which says which new pods get it.
pub const PIN_PREFIX: &str = "reselect.io/hold-";
/// Annotation on a pinned dependent: what it waits for. Also the key of the term that tags a pinned
/// selector, which no pod has.
pub const PIN: &str = "reselect.io/pin";
/// Annotation on a pin's record of format 2: the numbers of the pod labels that it has used.
pub const PIN_LABELS: &str = "reselect.io/pin-labels";
/// Start of an annotation on the record of a pin: since when it has waited for something that gives no evidence.
pub const PIN_TIMER: &str = "reselect.io/since-";
/// Annotation on the record of a refusal: which update, and when.
pub const REFUSED: &str = "reselect.io/refused";
/// Annotation on a workload in a dry run, or on a Service under a pin of format 1 or 2: the selector that its user wrote.
pub const WISH: &str = "reselect.io/wanted-selector";
/// Annotation on the record of a pin: who owned the selector.
pub const SELECTOR_MANAGERS: &str = "reselect.io/selector-managers";
/// Annotation in a webhook answer that is never stored. It keeps the answer from being a no-op.
pub const RETRY: &str = "reselect.io/retry";

/// Kubernetes' label that tells one ReplicaSet's pods from another's.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
/// Kubernetes' label that ties a StatefulSet or DaemonSet pod to its revision.
pub const REVISION_HASH: &str = "controller-revision-hash";
/// Kubernetes' annotation that orders a Deployment's history.
pub const REVISION: &str = "deployment.kubernetes.io/revision";
/// kubectl's record of the last client-side apply.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
