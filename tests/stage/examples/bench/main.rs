//! `bench BINARY [WORD]`: each figure beside its baseline, from the same run and a fresh cluster.

mod rig;
mod scale;
mod speed;
mod workarounds;

use rig::Rig;

#[tokio::main]
async fn main() {
    let only = std::env::args().nth(2).unwrap_or_default();
    macro_rules! run {
        ($($module:ident::$bench:ident),*) => {$(
            if stringify!($bench).contains(&only) {
                $module::$bench(Rig::start().await).await;
            }
        )*};
    }
    run!(
        speed::rolling,
        speed::in_place,
        speed::check,
        scale::many_pods,
        scale::many_migrations,
        scale::idle,
        scale::webhook,
        workarounds::workarounds
    );
}
