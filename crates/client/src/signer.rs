//! SigV4, with credentials that are renewed before they expire.
//!
//! The SDK's identity cache does not serve here: callers wait for its renewals, and when the source
//! hangs they each wait out a timeout in turn.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use aws_config::SdkConfig;
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use reqwest::{Request, header::HeaderValue};
use tokio::time::timeout;

use crate::Error;

const RENEW_AHEAD: Duration = Duration::from_mins(5);
/// As in the SDK. A credential process is then run again, but the shared file is only ever read once.
const WITH_NO_EXPIRY: Duration = Duration::from_mins(15);
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Signer {
    provider: SharedCredentialsProvider,
    cache: Arc<Mutex<Cache>>,
    region: String,
    service: &'static str,
}

struct Cache {
    credentials: Option<Credentials>,
    renew_at: SystemTime,
    renewal: Option<Renewal>,
}

type Renewal = Shared<BoxFuture<'static, Result<Credentials, Arc<CredentialsError>>>>;

impl Signer {
    /// Credentials are not looked for until they are needed.
    pub fn new(config: &SdkConfig, service: &'static str) -> Result<Self, Error> {
        let provider = config.credentials_provider();
        Ok(Self {
            provider: provider.ok_or_else(|| Error::NoCredentials(CredentialsError::not_loaded_no_source()))?,
            cache: Arc::new(Mutex::new(Cache { credentials: None, renew_at: SystemTime::UNIX_EPOCH, renewal: None })),
            region: config.region().ok_or(Error::NoRegion)?.to_string(),
            service,
        })
    }

    /// Signs the method, the URL, the body and every header that the request has.
    pub async fn sign(&self, request: &mut Request) -> Result<(), Error> {
        // A query is signed in its canonical form, in which a plus sign is not a space.
        let query = request.url().query().map(|query| query.replace('+', "%20"));
        request.url_mut().set_query(query.as_deref());

        let identity = self.credentials().await?.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(Error::request)?;
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        let signable = SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body);
        let signed = sign(signable.map_err(Error::request)?, &parameters.into()).map_err(Error::request)?;
        for header in signed.into_parts().0.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value()).map_err(Error::request)?;
            value.set_sensitive(true);
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }

    /// Valid credentials serve at once, while new ones are fetched behind them. With none, every caller
    /// waits for the same fetch.
    pub async fn credentials(&self) -> Result<Credentials, Error> {
        let (valid, renewal) = {
            let (mut cache, now) = (lock(&self.cache), SystemTime::now());
            let valid = cache.credentials.clone().filter(|kept| kept.expiry().is_none_or(|expiry| now < expiry));
            if let Some(valid) = valid.as_ref().filter(|_| now < cache.renew_at) {
                return Ok(valid.clone());
            }
            (valid, cache.renewal.get_or_insert_with(|| self.start_renewal()).clone())
        };
        match valid {
            Some(valid) => Ok(valid),
            None => renewal.await.map_err(|cause| Error::NoCredentials(CredentialsError::provider_error(cause))),
        }
    }

    fn start_renewal(&self) -> Renewal {
        let (provider, cache) = (self.provider.clone(), Arc::clone(&self.cache));
        let renewal = async move {
            let renewed = timeout(PROVIDER_TIMEOUT, provider.provide_credentials()).await;
            let renewed = renewed.unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(PROVIDER_TIMEOUT)));
            lock(&cache).take(renewed.as_ref().ok(), SystemTime::now());
            renewed.map_err(Arc::new)
        };
        let renewal = renewal.boxed().shared();
        tokio::spawn(renewal.clone());
        renewal
    }
}

impl Cache {
    /// `None` if the renewal failed, which leaves the old credentials for as long as they are valid.
    fn take(&mut self, renewed: Option<&Credentials>, now: SystemTime) {
        let due = renewed.map_or(now, |new| new.expiry().map_or(now + WITH_NO_EXPIRY, |expiry| expiry - RENEW_AHEAD));
        self.renew_at = due.max(now + RENEWAL_PAUSE);
        self.credentials = renewed.cloned().or(self.credentials.take());
        self.renewal = None;
    }
}

fn lock(cache: &Mutex<Cache>) -> MutexGuard<'_, Cache> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use aws_config::Region;
    use aws_credential_types::provider::future;
    use futures::future::join_all;
    use tokio::{sync::Semaphore, task::yield_now};

    use super::*;

    /// Each fetch waits for a permit. Once the permits are closed, each fails.
    #[derive(Debug)]
    struct Source {
        permits: Arc<Semaphore>,
        fetches: Arc<AtomicUsize>,
    }

    impl ProvideCredentials for Source {
        fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
        where
            Self: 'a,
        {
            future::ProvideCredentials::new(async {
                let key = format!("key-{}", self.fetches.fetch_add(1, SeqCst));
                self.permits.acquire().await.map_err(CredentialsError::provider_error)?.forget();
                Ok(Credentials::new(key, "secret", None, None, "test"))
            })
        }
    }

    fn signer(permits: usize) -> (Signer, Arc<Semaphore>, Arc<AtomicUsize>) {
        let (permits, fetches) = (Arc::new(Semaphore::new(permits)), Arc::default());
        let source = Source { permits: Arc::clone(&permits), fetches: Arc::clone(&fetches) };
        let config = SdkConfig::builder().credentials_provider(SharedCredentialsProvider::new(source));
        (Signer::new(&config.region(Region::new("us-west-2")).build(), "ec2").unwrap(), permits, fetches)
    }

    fn key_at_once(signer: &Signer) -> String {
        signer.credentials().now_or_never().expect("it waited").unwrap().access_key_id().to_owned()
    }

    #[tokio::test]
    async fn valid_keys_serve_at_once_while_their_renewal_hangs_and_after_it_fails() {
        let (signer, permits, _) = signer(1);
        signer.credentials().await.unwrap();
        for (end_renewal, key) in
            [((|permits| permits.add_permits(1)) as fn(&Semaphore), "key-1"), (Semaphore::close, "key-1")]
        {
            let before = key_at_once(&signer);
            lock(&signer.cache).renew_at = SystemTime::UNIX_EPOCH;
            assert_eq!(key_at_once(&signer), before);
            end_renewal(&permits);
            while lock(&signer.cache).renewal.is_some() {
                yield_now().await;
            }
            assert_eq!(key_at_once(&signer), key);
        }
    }

    #[tokio::test]
    async fn callers_with_no_keys_share_one_fetch_and_fail_together() {
        let (signer, permits, fetches) = signer(0);
        let calls = join_all((0..6).map(|_| signer.credentials()));
        let (results, ()) = tokio::join!(biased; calls, async { permits.close() });
        assert!(results.iter().all(|result| matches!(result, Err(Error::NoCredentials(_)))));
        assert_eq!(fetches.load(SeqCst), 1);
    }

    #[tokio::test]
    async fn expired_keys_are_never_used() {
        let (signer, ..) = signer(1);
        let expired = Credentials::new("expired", "secret", None, Some(SystemTime::now()), "test");
        lock(&signer.cache).take(Some(&expired), SystemTime::now());
        assert_eq!(signer.credentials().await.unwrap().access_key_id(), "key-0");
    }
}
