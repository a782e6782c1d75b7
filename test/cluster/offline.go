package cluster

// closedPort is reserved for the cluster, and nothing listens on it.
const closedPort = "closed"

// offline returns the environment that keeps a program which fetches charts on loopback. Go's HTTP clients send
// any other request to the proxy, without looking up its host's name, and this proxy refuses every connection.
func (c *Cluster) offline() []string {
	proxy := "http://" + c.Addr(closedPort)
	return []string{"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "NO_PROXY=", "no_proxy="}
}
