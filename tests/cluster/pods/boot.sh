#!/bin/sh
# The first process of the emulated node. This folder is its second disk, at /mnt.
set -eux
export PATH=/usr/sbin:/usr/bin:/mnt

mount -o remount,rw /
mountpoint -q /proc || mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mkdir -p /dev/pts /etc/cni/net.d
mount -t devpts devpts /dev/pts
mount --make-rshared /

modprobe -a virtio_net overlay br_netfilter veth nf_conntrack
echo 1 >/proc/sys/net/ipv4/ip_forward
echo '127.0.0.1 localhost' >/etc/hosts
: >/etc/resolv.conf
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2

cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}
}]}
END
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:1"
cni.bin_dir = "/usr/lib/cni"
END
cat >/etc/Corefile <<END
cluster.local {
  kubernetes {
    kubeconfig /mnt/kubeconfig test
  }
}
END
cat >/etc/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the host's loopback reaches it.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
port: $(cat /mnt/kubelet-port)
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
cgroupDriver: cgroupfs
# Measuring files is slow to emulate.
localStorageCapacityIsolation: false
END
for volume in $(seq "$(cat /mnt/volumes)"); do echo "/volumes/$volume"; done | xargs mkdir -p

containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for image in /mnt/*.tar; do ctr --namespace k8s.io images import "$image"; done

coredns -conf /etc/Corefile &
kube-proxy --kubeconfig /mnt/kubeconfig --hostname-override localhost --cluster-cidr 10.244.0.0/24 &
# The API server reaches a kubelet by its node's name.
kubelet --kubeconfig /mnt/kubeconfig --hostname-override localhost --node-ip 10.0.2.15 \
  --config /etc/kubelet.yaml &
wait
