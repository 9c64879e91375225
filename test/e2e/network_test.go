//go:build e2e && linux

package e2e

import (
	"net/netip"
	"os/exec"
	"strings"
)

// These addresses exist only in the test's network namespace, which has no route out.
const (
	registryAddress = "127.0.0.1:5000"
	giteaHost       = "10.96.0.1"
	giteaURL        = "http://" + giteaHost + ":3000"
)

// subnets is one cluster's addresses.
type subnets struct{ services, pods netip.Prefix }

var networks = map[string]subnets{
	"hub":     {services: netip.MustParsePrefix("10.96.1.0/24"), pods: netip.MustParsePrefix("10.244.1.0/24")},
	"spoke-1": {services: netip.MustParsePrefix("10.96.2.0/24"), pods: netip.MustParsePrefix("10.244.2.0/24")},
}

// apiServer is the address of the Service "kubernetes". The API server listens right there,
// so pods reach it without kube-proxy. The node has the same IP.
func (s subnets) apiServer() netip.AddrPort {
	return netip.AddrPortFrom(s.services.Addr().Next(), 443)
}

// configureNetwork leaves the pods' bridges to CNI.
func configureNetwork() error {
	script := "link set lo up\naddress add " + giteaHost + " dev lo\n"
	for _, network := range networks {
		script += "address add " + network.apiServer().Addr().String() + " dev lo\n"
	}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(script)
	_, err := output(ip)
	return err
}
