package embeddedetcd

import "github.com/prometheus/client_golang/prometheus"

// Describe implements prometheus.Collector.
func (s *Server) Describe(out chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(s, out)
}

// Collect implements prometheus.Collector.
func (s *Server) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	size, used, quota := s.sizes()
	gauge("vworkspace_store_size_bytes", "Size of the embedded store's database file.", size)
	gauge("vworkspace_store_used_bytes", "The part of that file that holds data.", used)
	gauge("vworkspace_store_quota_bytes", "The size at which the embedded store refuses writes.", quota)
}
