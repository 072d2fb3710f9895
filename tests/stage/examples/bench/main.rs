//! `bench BINARY [WORD]`: each figure beside its baseline from the same run, which has a fresh cluster.
//! `RUNS` says how many runs a median is taken of.

mod distance;
mod figures;
mod release;
mod rig;
mod scale;
mod speed;
mod workarounds;

use figures::Figures;
use rig::Rig;

/// Over an older etcd the API server answers lists in another way than any supported cluster does.
async fn refuse_an_old_etcd() {
    let etcd = sandbox::Binaries::locate().await.unwrap().etcd().unwrap();
    let output = std::process::Command::new(&etcd).arg("--version").output().expect("etcd runs");
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.split_whitespace().nth(2).unwrap_or_default();
    let numbers = Vec::from_iter(version.split('.').map_while(|number| number.parse::<u32>().ok()));
    if numbers < vec![3, 5, 13] && std::env::var_os("ANY_ETCD").is_none() {
        eprintln!(
            "{} is etcd {version}. Name 3.5.13 or later in RESELECT_ETCD, or set ANY_ETCD=1 to measure with this one.",
            etcd.display()
        );
        std::process::exit(2);
    }
    println!("etcd {version}");
}

#[tokio::main]
async fn main() {
    refuse_an_old_etcd().await;
    let only = std::env::args().nth(2).unwrap_or_default();
    let runs = std::env::var("RUNS").map_or(5, |runs| runs.parse().expect("RUNS is a number"));
    macro_rules! run {
        ($($module:ident::$bench:ident),*) => {$(
            if stringify!($bench).contains(&only) {
                let mut figures = Figures::default();
                for _ in 0..runs {
                    $module::$bench(Rig::start().await, &mut figures).await;
                }
                print!("{figures}");
            }
        )*};
    }
    run!(
        release::release,
        release::distant,
        release::many_workloads,
        speed::rolling,
        speed::in_place,
        speed::check,
        scale::many_pods,
        scale::many_migrations,
        scale::audit,
        scale::idle,
        scale::bystanders,
        scale::webhook,
        workarounds::workarounds
    );
}
