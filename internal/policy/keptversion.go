package policy

// KeptVersionAnnotation holds, on a claim that deletionPolicy KeepData has left, the chart version that last ran on it.
const KeptVersionAnnotation = "apps.vworkspace.io/kept-at-version"
