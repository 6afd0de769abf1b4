//! The server as it ships. Nothing here knows of the simulator.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServiceExt, schemars, tool, tool_router};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;

pub(crate) const API: &str = "api.example.com";

pub(crate) type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Place {
    city: String,
}

struct Weather(TlsConnector);

#[tool_router(server_handler)]
impl Weather {
    /// Gives today's forecast.
    #[tool]
    async fn forecast(&self, Parameters(place): Parameters<Place>) -> Result<String, String> {
        let forecast = tokio::time::timeout(Duration::from_secs(3), self.get(&place.city)).await;
        forecast.map_err(|_| "the API is slow")?.map_err(|error| error.to_string())
    }

    async fn get(&self, city: &str) -> Fallible<String> {
        let stream = self.0.connect(API.try_into()?, TcpStream::connect((API, 443)).await?).await?;
        let (mut api, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request =
            hyper::Request::get(format!("/{city}")).header("host", API).body(String::new())?;
        let body = api.send_request(request).await?.collect().await?.to_bytes();
        Ok(String::from_utf8(body.into())?)
    }
}

pub(crate) async fn serve(tls: Arc<ClientConfig>) -> Fallible {
    Weather(tls.into()).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
