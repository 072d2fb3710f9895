//! `demo BINARY`: migrates the example Deployment with each strategy, and shows what a witness sees.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use sandbox::Witness;
use stage::{Scene, Stage, repository};

/// Redraws one line on a terminal, and prints each change in a pipe.
async fn show(witness: &Witness) -> ! {
    let mut shown = String::new();
    loop {
        let now = witness.now();
        let old = now.pods.iter().filter(|pod| pod.labels.contains_key("app")).count();
        let bar = |title, count| format!("{title} {:<12} {count:>2}", "█".repeat(count));
        let line = [
            bar("old pods", old),
            bar("new pods", now.pods.len() - old),
            bar("endpoints", now.endpoints["web"]),
        ]
        .join("   ");
        if line != shown {
            print!("  {line}{}", if std::io::stdout().is_terminal() { "\r" } else { "\n" });
            std::io::stdout().flush().unwrap();
            shown = line;
        }
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
}

async fn demonstrate(scene: Scene, example: &str) {
    let apply = async |name: &str| {
        scene
            .attempt("kubectl", &["apply", "-f", repository("examples").join(name).to_str().unwrap()], "")
            .await
            .unwrap()
    };
    apply("web.yaml").await;
    scene.settled("Deployment", "web").await;
    scene.endpoints_settled().await;
    let witness = scene.witness().await;

    println!("\n$ kubectl apply -f examples/{example}");
    let migrating = async {
        apply(example).await;
        scene.completed("web").await;
        scene.endpoints_settled().await;
    };
    tokio::select! { () = migrating => {}, never = show(&witness) => never }
    let seen = witness.report().await.unwrap();
    println!(
        "\nThe witness counted: {} pods started, {} stopped, at most {} live, never fewer than {} ready endpoints.",
        seen.pods_created, seen.pods_deleted, seen.most_live_pods, seen.fewest_endpoints["web"]
    );
    assert!(seen.fewest_endpoints["web"] >= 10, "the Service lost an endpoint");
}

#[tokio::main]
async fn main() {
    eprintln!("Starting a control plane; the first run downloads it.");
    let stage = Stage::start(stage::binary_argument()).await;
    println!("Ten pods behind a Service go from app=web to app.kubernetes.io/name=web, twice.");
    for example in ["rolling-update.yaml", "in-place.yaml"] {
        demonstrate(stage.scene("demo").await, example).await;
    }
}
