//! What the chart tells the operator.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Installation {
    /// The image that holds /cache-node
    #[arg(long, value_name = "IMAGE")]
    pub node_image: String,
    /// When the kubelet pulls it
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub node_image_pull_policy: String,
    /// For the nodes of a cluster that names none. May be repeated
    #[arg(long = "node-image-pull-secret", value_name = "NAME")]
    pub node_image_pull_secrets: Vec<String>,
    /// Manage only the clusters in this namespace. May be repeated [default: every namespace]
    #[arg(long = "namespace", value_name = "NAME")]
    pub namespaces: Vec<String>,
    /// This pod's addresses, which show whether pods have IPv6
    #[arg(long, env = "POD_IPS", value_delimiter = ',')]
    pub pod_ips: Vec<IpAddr>,
}

impl Installation {
    /// Every address of a pod. `::` takes IPv4 too, but fails on a kernel without IPv6.
    pub fn listen_address(&self) -> IpAddr {
        if self.pod_ips.iter().any(IpAddr::is_ipv6) {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        }
    }
}
