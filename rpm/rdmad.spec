# docs/operations.md says how to build this. RHEL 8's meson is too old for the manual pages.
%if 0%{?el8}
%bcond_with man
%else
%bcond_without man
%endif

# The libraries of rdmactl run are private, and one has the symbol versions of libibverbs.
%global __provides_exclude_from ^%{_libdir}/rdmad/

Name:           rdmad
Version:        0.2.0
Release:        1%{?dist}
Summary:        RDMA connection manager that heals connections
License:        MIT
Source0:        rdmad-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  meson
BuildRequires:  pkgconfig(icu-uc)
BuildRequires:  pkgconfig(inih)
BuildRequires:  pkgconfig(json-c)
BuildRequires:  pkgconfig(libevent_core)
BuildRequires:  pkgconfig(libevent_extra)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(libnl-3.0)
BuildRequires:  pkgconfig(libnl-route-3.0)
BuildRequires:  pkgconfig(libpcre2-8)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libxxhash)
BuildRequires:  pkgconfig(openssl)
BuildRequires:  pkgconfig(smartcols)
BuildRequires:  systemd-rpm-macros
BuildRequires:  uthash-devel
%if %{with man}
BuildRequires:  scdoc
%endif
Requires:       librdmaclient%{?_isa} = %{version}-%{release}
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd
Recommends:     rdma-core

%description
rdmad makes reliable RDMA connections for the applications of a host, proves
them before it hands them over, and replaces their queue pairs after a fault.
It is never in the data path. This package has the daemon, and rdmactl, which
shows connections and diagnoses faults. With "rdmactl run", unmodified programs
are healed too.

%package -n librdmaclient
Summary:        RDMA connections that heal - shared library

%description -n librdmaclient
The library through which applications use rdmad.

%package -n librdmaclient-devel
Summary:        RDMA connections that heal - development files
Requires:       librdmaclient%{?_isa} = %{version}-%{release}

%description -n librdmaclient-devel
The header, pkg-config file and manual pages of librdmaclient.

%prep
%setup -q

%build
%set_build_flags
meson setup build --buildtype=plain --prefix=%{_prefix} --libdir=%{_libdir} \
    --sbindir=%{_sbindir} --sysconfdir=%{_sysconfdir} -Db_pie=true \
    -Dman=%{?with_man:enabled}%{!?with_man:disabled}
meson compile -C build

%install
DESTDIR=%{buildroot} meson install -C build
mkdir -p %{buildroot}%{_sysconfdir}/rdmad/rdmad.conf.d
mv %{buildroot}%{_datadir}/rdmad/rdmad.conf %{buildroot}%{_sysconfdir}/rdmad

%post
systemd-sysusers rdmad.conf
%systemd_post rdmad.service rdmad.socket

%preun
%systemd_preun rdmad.service rdmad.socket

%postun
%systemd_postun_with_restart rdmad.service

%files
%license LICENSE
%{_sbindir}/rdmad
%{_bindir}/rdmactl
%{_libdir}/rdmad
%dir %{_sysconfdir}/rdmad
%dir %{_sysconfdir}/rdmad/rdmad.conf.d
%config(noreplace) %{_sysconfdir}/rdmad/rdmad.conf
%{_prefix}/lib/systemd/system/rdmad.service
%{_prefix}/lib/systemd/system/rdmad.socket
%{_prefix}/lib/systemd/catalog/rdmad.catalog
%{_prefix}/lib/sysusers.d/rdmad.conf
%{_datadir}/rdmad
%{_datadir}/bash-completion/completions/rdmactl
%doc %{_datadir}/doc/rdmad
%if %{with man}
%{_mandir}/man[158]/*
%endif

%files -n librdmaclient
%license LICENSE
%{_libdir}/librdmaclient.so.1*

%files -n librdmaclient-devel
%{_includedir}/rdmaclient.h
%{_libdir}/librdmaclient.so
%{_libdir}/pkgconfig/rdmaclient.pc
%if %{with man}
%{_mandir}/man[37]/*
%endif
