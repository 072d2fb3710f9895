//! `bench BINARY [WORD]`: each figure beside its baseline from the same run, which has a fresh cluster.
//! `RUNS` says how many runs a median is taken of.

mod figures;
mod release;
mod rig;
mod scale;
mod speed;
mod workarounds;

use figures::Figures;
use rig::Rig;

#[tokio::main]
async fn main() {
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
        speed::rolling,
        speed::in_place,
        speed::check,
        scale::many_pods,
        scale::many_migrations,
        scale::audit,
        scale::idle,
        scale::webhook,
        workarounds::workarounds
    );
}
