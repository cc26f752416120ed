# `cargo xtask package` defines cloison_version, xtask and xtask_options.
%{!?xtask: %global xtask cargo xtask}
%global debug_package %{nil}
%global _build_id_links none
%global __provides_exclude ^libcloison_

Name:           cloison
Version:        %{cloison_version}
Release:        1%{?dist}
Summary:        OpenCL loader that isolates drivers and has a CPU device
License:        MIT OR Apache-2.0
Requires:       %{name}-runtime = %{version}-%{release}
Conflicts:      ocl-icd
Conflicts:      OpenCL-ICD-Loader

%description
Cloison keeps a faulty OpenCL driver from crashing programs or other drivers,
checks programs' calls on request, and runs kernels on the CPU by itself.
This package provides libOpenCL.so.1 and the cloison command.

%package runtime
Summary:        Helper programs and plug-ins of the Cloison OpenCL loader
Recommends:     llvm-libs

%description runtime
What Cloison's loader and its stand-alone driver share.

%package opencl-icd
Summary:        Cloison's CPU device as a driver for any OpenCL loader
Requires:       %{name}-runtime = %{version}-%{release}

%description opencl-icd
Offers Cloison's CPU device to other loaders, such as ocl-icd.

%package devel
Summary:        Development files for linking with Cloison's OpenCL loader
Requires:       %{name} = %{version}-%{release}
Requires:       opencl-headers
Conflicts:      ocl-icd-devel
Conflicts:      OpenCL-ICD-Loader-devel

%description devel
Provides libOpenCL.so and OpenCL.pc.

%install
%{xtask} install --prefix %{_prefix} --libdir %{_lib} --destdir %{buildroot} %{?xtask_options}
mkdir -p %{buildroot}%{_datadir}/licenses/cloison
mv %{buildroot}%{_datadir}/doc/cloison/LICENSE-* %{buildroot}%{_datadir}/licenses/cloison
%{xtask} notices > %{buildroot}%{_datadir}/licenses/cloison/THIRD-PARTY-LICENSES

%post -p /sbin/ldconfig

%postun -p /sbin/ldconfig

%files
%{_bindir}/cloison
%{_libdir}/libOpenCL.so.1*
%{_datadir}/bash-completion/completions/cloison
%{_datadir}/fish/vendor_completions.d/cloison.fish
%{_datadir}/zsh/*/_cloison
%{_mandir}/man1/cloison*
%doc %{_datadir}/doc/cloison

%files runtime
%license %{_datadir}/licenses/cloison
%dir %{_libdir}/cloison
%{_libdir}/cloison/cloison-*
%{_libdir}/cloison/libcloison_*
%dir /etc/cloison
%config(noreplace) /etc/cloison/cloison.toml

%files opencl-icd
%{_libdir}/cloison/icd
%dir /etc/OpenCL
%dir /etc/OpenCL/vendors
%config(noreplace) /etc/OpenCL/vendors/cloison.icd

%files devel
%{_libdir}/libOpenCL.so
%{_libdir}/pkgconfig/OpenCL.pc
