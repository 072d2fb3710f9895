//! Why a migration is stalled.

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        /// The reason of a `Stalled` condition. Programs match on these names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $($name),*
        }

        impl Reason {
            #[cfg(test)]
            pub const ALL: &[Reason] = &[$(Reason::$name),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Reason::$name => stringify!($name)),*
                }
            }
        }
    };
}

reasons! {
    InvalidSpec,
    WorkloadNotFound,
    SourceDiffers,
    WorkloadDeleted,
    SelectorMismatch,
    TargetsOverlap,
    TemplatesDiffer,
    NameTaken,
    WorkloadOwned,
    GitOpsWouldDelete,
    StrategyUnsupported,
    InvalidBudget,
    MigrationInProgress,
    ReleaseInterrupted,
    ForeignFinalizer,
    DependentBlocked,
    NetworkPolicyBlocked,
    DependentAmbiguous,
    OrphanWouldBeAdopted,
    PodsWouldBeStolen,
    ClaimChangeUnsupported,
    ClaimCannotGrow,
    QuotaExceeded,
    PodsRefused,
    RequestRefused,
    TemplateWouldChange,
    GarbageCollectorStuck,
    ConflictingWriter,
    SnapshotUnusable,
    ProgressDeadlineExceeded,
}

#[cfg(test)]
mod tests {
    use super::Reason;

    #[test]
    fn the_troubleshooting_page_lists_exactly_the_stalled_reasons() {
        let page = include_str!("../../docs/troubleshooting.md");
        let section = page.split("\n## ").find(|s| s.starts_with("Stalled")).unwrap();
        let documented: Vec<&str> =
            section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
        let reasons: Vec<&str> = Reason::ALL.iter().map(|r| r.as_str()).collect();
        assert_eq!(documented, reasons);
    }
}
