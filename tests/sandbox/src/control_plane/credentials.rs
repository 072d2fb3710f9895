//! One cluster's keys, and the clients and kubeconfigs that trust them.

use std::{fs::File, io::Read, sync::Arc};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kube::{Client, Config};
use rcgen::{CertifiedKey, KeyPair};
use serde_json::json;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivatePkcs8KeyDer},
};

use crate::scratch::Scratch;

pub struct Credentials {
    /// Shared by the API server and the relays.
    serving: CertifiedKey<KeyPair>,
    pub admin_token: String,
}

impl Credentials {
    /// Also writes the files that the API server's flags name.
    pub fn generate(scratch: &Scratch) -> Result<Self> {
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        scratch.write("serving.crt", serving.cert.pem())?;
        scratch.write("serving.key", serving.signing_key.serialize_pem())?;

        let token_signer = KeyPair::generate()?;
        scratch.write("service-accounts.key", token_signer.serialize_pem())?;
        scratch.write("service-accounts.pub", token_signer.public_key_pem())?;

        let mut secret = [0; 24];
        File::open("/dev/urandom")?.read_exact(&mut secret)?;
        let admin_token = BASE64_URL_SAFE_NO_PAD.encode(secret);
        scratch.write("tokens.csv", format!("{admin_token},admin,admin,system:masters\n"))?;
        Ok(Self { serving, admin_token })
    }

    pub fn admin_client(&self, url: &str) -> Result<Client> {
        Ok(self.admin_config(url)?.try_into()?)
    }

    /// The API server and the client's pool both drop a connection after 90 idle seconds, and a request that
    /// is sent in that instant is lost. This one gives its connections up sooner, which a watch could not bear.
    pub fn client_for_short_requests(&self, url: &str) -> Result<Client> {
        let mut config = self.admin_config(url)?;
        config.read_timeout = Some(std::time::Duration::from_secs(75));
        // Or a request on a connection that has been idle for nearly that long would have no time left.
        config.reset_reader_on_write = true;
        Ok(config.try_into()?)
    }

    /// Keeps no connection, and so is safe from that race in a watch too.
    pub fn client_with_no_pool(&self, url: &str) -> Result<Client> {
        let mut config = self.admin_config(url)?;
        config.headers.push((http::header::CONNECTION, http::HeaderValue::from_static("close")));
        Ok(config.try_into()?)
    }

    fn admin_config(&self, url: &str) -> Result<Config> {
        let mut config = self.config(url)?;
        config.auth_info.token = Some(self.admin_token.clone().into());
        Ok(config)
    }

    /// Adds no credentials and never retries, so a request goes out once and as it came.
    pub fn forwarding_client(&self, url: &str) -> Result<Client> {
        let mut config = self.config(url)?;
        config.default_retry = false;
        Ok(config.try_into()?)
    }

    fn config(&self, url: &str) -> Result<Config> {
        let mut config = Config::new(url.parse()?);
        config.root_cert = Some(vec![self.serving.cert.der().to_vec()]);
        Ok(config)
    }

    pub fn kubeconfig(&self, url: &str, token: &str) -> String {
        let authority = BASE64_STANDARD.encode(self.serving.cert.pem());
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{
                "name": "sandbox",
                "cluster": {"server": url, "certificate-authority-data": authority},
            }],
            "users": [{"name": "sandbox", "user": {"token": token}}],
        });
        format!("{kubeconfig:#}\n")
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let key = PrivatePkcs8KeyDer::from(self.serving.signing_key.serialize_der());
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which loopback can do without")]
        let provider = Arc::new(ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.serving.cert.der().clone()], key.into())?;
        Ok(Arc::new(config).into())
    }
}
